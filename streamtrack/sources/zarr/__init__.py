"""Zarr and OME-Zarr stores, finished or still growing."""
