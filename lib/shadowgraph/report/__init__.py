"""Draws a run's summary as a page, as Markdown and as lines for a terminal. It computes no figure."""
