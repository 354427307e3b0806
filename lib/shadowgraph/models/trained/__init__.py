"""Models that a user has already trained: how each kind of file or object is loaded, asked and cloned."""
