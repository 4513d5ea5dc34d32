"""The command line and its live view."""
