"""Shadow models: their splits, their keys in the store, and their predictions."""
