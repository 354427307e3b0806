"""Attribute inference: how much a model helps someone who knows the rest of a record to guess one of its columns."""
