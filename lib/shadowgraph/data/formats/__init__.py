"""The forms that records come in, as files or from Python."""
