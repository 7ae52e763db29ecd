"""The PyMC form of a model: one description, which graph.py evaluates and script.py prints."""
