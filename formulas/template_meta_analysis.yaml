description: "Template: random-effects meta-analysis. Columns estimate, standard_error, study."
formula: se(estimate, standard_error) ~ 1 + (1 | study)
