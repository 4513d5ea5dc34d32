"""Segmenters from outside streamtrack: Cellpose, StarDist, and users' own functions."""
