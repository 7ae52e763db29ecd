"""Sports outputs: match probabilities, seasons and ratings."""
