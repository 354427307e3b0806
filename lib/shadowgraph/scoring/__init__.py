"""From the target's and the shadows' predictions to scores and findings."""
