"""Gives a fitted model the features that its own `fit` got."""
