"""Keras 3 networks: what one is made of, and how its clones are trained. Keras is imported only for such a model."""
