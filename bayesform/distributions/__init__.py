"""Response families and links, as data."""
