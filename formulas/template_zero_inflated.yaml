description: "Template: overdispersed counts with extra zeros. Columns count, x, exposure."
formula: count ~ x + offset(log(exposure))
family: zero_inflated_negativebinomial
