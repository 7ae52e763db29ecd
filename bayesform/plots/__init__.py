"""Plots of a fit. Each is first a `Chart`, which Matplotlib or the report then draws."""
