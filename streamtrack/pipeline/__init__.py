"""Runs a source through the tracker into a run store, with the stages overlapping."""
