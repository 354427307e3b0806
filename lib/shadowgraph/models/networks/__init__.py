"""A torch Recipe as a kind of model: its changes, preprocessing, frozen layers, views and weights."""
