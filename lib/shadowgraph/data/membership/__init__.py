"""Which records are members, and whose they are."""
