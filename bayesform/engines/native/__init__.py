"""The native engine: one cached Numba kernel under nutpie. docs/native-engine.md gives the mathematics."""
