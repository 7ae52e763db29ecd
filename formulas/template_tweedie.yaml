description: "Template: pure premium from one Tweedie model. Columns cost (0 without a claim), x, exposure."
# As in a GLM with prior weights, the variance of the cost per unit of exposure is phi * mu^power / exposure.
formula:
  - I(cost / exposure) ~ x
  - phi ~ 1 + offset(-log(exposure))
family: tweedie
