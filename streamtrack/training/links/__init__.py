"""Fits the link weights to movies whose lineage is known."""
