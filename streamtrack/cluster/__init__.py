"""Runs a job on this computer, or on the workers of a Dask scheduler."""
