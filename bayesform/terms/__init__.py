"""Formula and data to columns. A design keeps what it learned, so new rows replay it."""
