"""Settings from Python or YAML, validated, with the source location of each value."""
