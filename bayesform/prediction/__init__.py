"""Model + draws + rows to values, in chunks."""
