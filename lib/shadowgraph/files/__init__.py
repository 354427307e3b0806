"""The search of a model's file for the records that it was trained on. It goes by content, never by a model's name."""

from shadowgraph.files.inspection import inspect_file

__all__ = ["inspect_file"]
