"""The Bambi engine: any model, as a real bambi.Model with explicit priors."""
