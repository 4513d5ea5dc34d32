"""Figures of a run, and the report that holds them all."""
