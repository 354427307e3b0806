"""The attack on a tree model's file: its readers, and stripping from it what prediction does not need."""
