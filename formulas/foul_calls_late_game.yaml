description: Foul calls as the clock runs down, by whether the committing team went on to lose.
extends: foul_calls
formula: >-
  foul_called ~ 0 + season + trailing_committing * log1p(seconds_left)
  + (1|disadvantaged_player) + (1|committing_player)
priors:
  trailing_committing: Normal(0, 1)
  log1p(seconds_left): Normal(0, 1)
  trailing_committing:log1p(seconds_left): Normal(0, 1)
against: foul_calls_late_game
hypotheses:
  - trailing_committing > 0
  - trailing_committing:log1p(seconds_left) < 0
