"""The resolved model: design, family and priors, frozen. It owns every name and dimension."""
