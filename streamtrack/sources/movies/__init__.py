"""Files that hold a whole movie: TIFF stacks, the microscope makers' formats and videos."""
