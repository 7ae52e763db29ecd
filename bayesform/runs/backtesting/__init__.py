"""The parts of a walk-forward back-test: its windows, their forecasts, and the scores."""
