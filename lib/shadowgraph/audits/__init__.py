"""An audit from its config to its files, and the upkeep of the store that holds them."""
