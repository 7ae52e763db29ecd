"""Infrastructure that knows nothing of models."""
