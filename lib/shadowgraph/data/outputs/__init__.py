"""Tables of a model's outputs."""
