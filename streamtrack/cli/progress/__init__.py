"""Shows how the work is going: the live view for a terminal, the plain log for a file, and the summary."""
