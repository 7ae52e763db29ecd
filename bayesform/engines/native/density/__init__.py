"""A model's log-density as a graph: parameters, priors and the pass over the data."""
