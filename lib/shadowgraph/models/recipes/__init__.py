"""The built-in recipes, one to a module."""
