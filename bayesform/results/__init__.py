"""Model, Fit and their printouts."""
