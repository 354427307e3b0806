"""How a model is trained and asked."""
