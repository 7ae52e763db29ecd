description: The forecasting model with Dixon and Coles's correction to the scores 0-0, 1-0, 0-1 and 1-1.
extends: premier_league_forecast
family: dixon_coles
priors:
  rho: TruncatedNormal(0, 0.1, lower=-1, upper=1)
against: premier_league_dixon_coles
