"""Fits the detector. The only part that needs torch."""
