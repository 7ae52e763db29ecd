description: The Premier League model without pooling, for comparison.
extends: premier_league
priors:
  1|attack: Normal(0, 2)
  1|defence: Normal(0, 2)
against: premier_league_independent
