"""The expression language behind formulas, filters, priors and hypotheses. It cannot run code."""
