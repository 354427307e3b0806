"""fit, invert and buckets, and the words and punks that they use. No audit depends on this package."""
