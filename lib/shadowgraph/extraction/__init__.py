"""Secrets in a language model's records: finding them, masking them, and telling memory from a good guess."""
