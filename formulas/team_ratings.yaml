description: Which team is better? Bradley-Terry ratings from a simulated season of 100 games.
dataset: team_games_100
formula: a_wins ~ 0 + pair(team_a, team_b)
family: bernoulli
names:
  pair(team_a, team_b): rating
priors:
  rating: Normal(0, 1)
against: team_ratings
win_probabilities: true
hypotheses:
  - rating[All Stars] > rating[Just Having Fun]
plots: [ratings, ratings_by_games]
