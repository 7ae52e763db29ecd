description: "Template: Weibull lifetimes. Columns time, status (none if the event was seen, else right or left), x."
formula: censored(time, status) ~ x
family: weibull
