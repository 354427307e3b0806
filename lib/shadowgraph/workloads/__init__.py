"""Jobs other than the audit, on the same datasets, recipes and store: fit, invert and buckets."""
