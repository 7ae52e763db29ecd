"""Drawing primitives for any output's plot. Only `style` and `canvas` import Matplotlib."""
