"""From a user's records to a reference in the store."""
