description: Team ratings after 20 games.
extends: team_ratings
dataset: team_games_20
plots: [ratings]
