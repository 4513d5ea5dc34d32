"""Seeded time-lapses with their true lineage."""
