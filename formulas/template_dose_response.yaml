description: "Template: sigmoid Emax dose-response. Columns response, dose."
# The priors assume responses within tens and a half-maximal dose from 1 to 100. Replace them with your own.
formula:
  - response ~ e0 + emax / (1 + (ed50 / dose)^hill)
  - e0 + emax + ed50 + hill ~ 1
nonlinear: true
priors:
  e0_Intercept: Normal(0, 25)
  emax_Intercept: Normal(0, 25)
  ed50_Intercept: LogNormal(2.3, 1.2)
  hill_Intercept: LogNormal(0, 0.5)
