"""Frames that camera code hands over."""
