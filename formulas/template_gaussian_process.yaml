description: "Template: a curve from an approximate Gaussian process. Columns y, x."
formula: y ~ hsgp(x, m=20, c=1.5)
names:
  hsgp(x, m=20, c=1.5): curve
