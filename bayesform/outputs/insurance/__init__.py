"""Insurance outputs: relativities, premiums and experience."""
