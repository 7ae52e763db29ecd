"""The check of the default priors against a quick estimate of the likelihood's mode."""
