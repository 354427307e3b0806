"""A table's columns: their names, types, values and roles."""
