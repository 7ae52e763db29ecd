title: A simulated season of 20 games between three teams
credit: Simulated by bayesform
rows: 20
module: team_games
simulation:
  # The three seasons share a seed and ratings, so a shorter one is the start of a longer one.
  seed: 1
  truth:
    ratings:
      rating[All Stars]: 2.0
      rating[Average]: 0.0
      rating[Just Having Fun]: -1.2
