description: "Template: a curve whose smoothness is learned. Columns y, x."
formula: y ~ s(x)
