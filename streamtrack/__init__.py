"""Cell lineages while the microscope is still acquiring."""
