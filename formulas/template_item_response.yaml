description: "Template: two-parameter item response. Columns correct (0 or 1), person, item."
formula:
  - correct ~ exp(log_discrimination) * ability + easiness
  - ability ~ 0 + (1 | person)
  - easiness + log_discrimination ~ 1 + (1 | item)
nonlinear: true
family: bernoulli
priors:
  # The abilities' scale is fixed, since the discriminations could otherwise trade against it.
  ability_1|person_sigma: 1
  easiness_Intercept: Normal(0, 2)
  easiness_1|item_sigma: HalfNormal(2)
  log_discrimination_Intercept: Normal(0, 0.5)
  log_discrimination_1|item_sigma: HalfNormal(0.5)
