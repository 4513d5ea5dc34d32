"""The run store: a folder with one SQLite file for each position."""
