description: "Template: a mean and a spread that both depend on a predictor. Columns y, x."
formula:
  - y ~ x
  - sigma ~ x
