description: "Template: Weibull growth or loss development to a limit. Columns amount, age, cohort."
# The priors assume amounts in the thousands and ages in months. Replace them with your own.
formula:
  - amount ~ ultimate * (1 - exp(-(age / theta)^omega))
  - ultimate ~ 1 + (1 | cohort)
  - omega + theta ~ 1
nonlinear: true
priors:
  ultimate_Intercept: Normal(5000, 2500)
  omega_Intercept: LogNormal(0, 0.5)
  theta_Intercept: LogNormal(3.7, 1)
