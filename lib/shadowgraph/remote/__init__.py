"""The client of a target's server: its requests and their formats, the rate policy, and a scrape's snapshots."""
