"""The kinds of output that a model can have, each turned into the signals that attacks use."""
