"""Reads annotated images, in each of the layouts that `streamtrack train` takes."""

from streamtrack.training.datasets.annotated import Annotated, DataSet, Lineage
from streamtrack.training.datasets.folders import read_data

__all__ = ["Annotated", "DataSet", "Lineage", "read_data"]
