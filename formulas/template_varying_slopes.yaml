description: "Template: a line for each group, with correlated intercepts and slopes. Columns y, x, group."
formula: y ~ x + (1 + x | group)
correlate: [group]
