description: Is drawing or avoiding a foul a skill? NBA Last Two Minute reports.
dataset: nba_fouls
formula: foul_called ~ 0 + season + (1|disadvantaged_player) + (1|committing_player)
family: bernoulli
priors:
  season: Normal(0, 2.5)
  1|disadvantaged_player: Normal(0, HalfNormal(5))
  1|committing_player: Normal(0, HalfNormal(5))
against: foul_calls
skills:
  lower_is_better: committing_player
  top: 5
hypotheses:
  - 1|committing_player_sigma > 1|disadvantaged_player_sigma
plots: [skills]
