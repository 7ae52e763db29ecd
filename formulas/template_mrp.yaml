description: "Template: multilevel regression for poststratification (MRP). Columns support (0 or 1), sex, age, education, state."
formula: support ~ sex + (1 | age) + (1 | education) + (1 | state)
family: bernoulli
# To estimate each state's support, add a table with the same predictors and each cell's size in `n`:
# poststratification: {table: census.csv, weights: n, by: state}
