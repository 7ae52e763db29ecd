"""Each engine turns a resolved model into labeled draws. Nothing after sampling knows which one ran."""
