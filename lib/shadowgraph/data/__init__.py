"""Formats in: datasets and tables as users bring them."""
