"""Whether the draws can be trusted, and sampling again until they can."""
