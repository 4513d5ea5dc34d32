"""Scores a run against annotations, and searches for the settings that score best."""
