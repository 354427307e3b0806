"""Where the audited model's answers come from: files, weights, endpoints and feeds."""
