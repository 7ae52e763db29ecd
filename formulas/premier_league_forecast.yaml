description: The Premier League model with an intercept, for forecasts from any match table.
dataset: premier_league
matches:
  home: home_team
  away: away_team
  home_goals: home_goals
  away_goals: away_goals
# Without the intercept, an average side scores one goal away from home, whatever the league.
formula: goals ~ home + (1|attack) + (1|defence)
family: poisson
zero_sum: [attack, defence]
priors:
  Intercept: Normal(0, 2)
  home: Normal(0, 0.5)
  1|attack: Normal(0, HalfNormal(1))
  1|defence: Normal(0, HalfNormal(1))
season: true
plots: [attack_defence, season]
