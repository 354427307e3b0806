"""What a run says: its summary, verdict, change and gate. These are pure functions of the figures."""
