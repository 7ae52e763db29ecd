"""Vector expressions, their gradients, and the precompiled interpreter that runs them."""
