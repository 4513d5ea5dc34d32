"""Builds lineages from detections. Pure computation: no files, threads or clocks."""
