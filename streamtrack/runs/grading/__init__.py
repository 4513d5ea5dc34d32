"""Grades a position without ground truth. It is pure computation."""
