"""Checking a fit against a PyMC model that was written by hand."""
