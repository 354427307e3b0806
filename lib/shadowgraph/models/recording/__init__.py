"""Records one training run of a language model, so that it can be audited with no second one."""
