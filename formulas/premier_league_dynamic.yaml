description: Attack and defence that move as random walks, over seasons with promotion and relegation.
dataset: league_seasons
matches:
  home: home_team
  away: away_team
  home_goals: home_goals
  away_goals: away_goals
  date: date
  season: season
  # Ratings take a step every four weeks, which needs a quarter as many states as a step for each match.
  period: 28
formula: goals ~ home + rw(period, by=attack) + rw(period, by=defence)
family: poisson
names:
  rw(period, by=attack): attack_walk
  rw(period, by=defence): defence_walk
priors:
  Intercept: Normal(0, 2)
  home: Normal(0, 0.5)
  attack_walk_start_sigma: HalfNormal(1)
  defence_walk_start_sigma: HalfNormal(1)
  attack_walk_sigma: HalfNormal(0.05)
  defence_walk_sigma: HalfNormal(0.05)
against: premier_league_dynamic
season: true
plots: [rating_paths, season]
