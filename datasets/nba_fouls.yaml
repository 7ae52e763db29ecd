title: NBA plays in the last two minutes, 2015-17
credit: NBA Last Two Minute reports, compiled by The Pudding; MIT, (c) 2016 Gabriel Florit
rows: 8992
module: nba_fouls
origin:
  url: https://raw.githubusercontent.com/polygraph-cool/last-two-minute-report/32f1c43dfa06c2e7652cc51ea65758007f2a1a01/output/all_games.csv
  # No checksum is on record, so the file is known by its columns and its row counts.
  rows: 16300
simulation:
  seed: 1
  truth:
    # foul_called ~ 0 + season + (1|disadvantaged_player) + (1|committing_player); Bernoulli, logit link.
    # Each player's effects are drawn with these scales.
    skills:
      season[2015-2016]: -0.4
      season[2016-2017]: -0.8
      1|disadvantaged_player_sigma: 0.25
      1|committing_player_sigma: 0.4
    # The same with three more terms. The simulator works out this model's season effects.
    late_game:
      trailing_committing: 2.0
      log1p(seconds_left): 0.1
      trailing_committing:log1p(seconds_left): -0.45
