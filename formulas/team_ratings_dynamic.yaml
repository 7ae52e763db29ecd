description: Bradley-Terry ratings that move as random walks, from dated results with draws.
dataset: league_seasons
formula: result ~ rw(date, by=pair(home_team, away_team))
family: cumulative
levels:
  result: [loss, draw, win]
names:
  rw(date): rating
priors:
  threshold: Normal(0, 2)
  rating_start_sigma: HalfNormal(1)
  # A day's step. Over a year, 0.03 moves a rating by about 0.6 on the logit scale.
  rating_sigma: HalfNormal(0.03)
against: team_ratings_dynamic
win_probabilities: true
plots: [rating_paths]
