description: The forecasting model with bivariate Poisson scores, which share a count of goals.
extends: premier_league_forecast
family: bivariate_poisson
priors:
  lambda3: HalfNormal(0.25)
against: premier_league_bivariate
