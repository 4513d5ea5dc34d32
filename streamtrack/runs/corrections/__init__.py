"""A person's corrections, which are kept as a layer over the committed lineage."""
