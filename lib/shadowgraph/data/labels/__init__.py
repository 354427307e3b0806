"""The kinds of label, and classes."""
