"""Folders with one picture file for each frame, finished or still being filled."""
