description: Team ratings after 5 games.
extends: team_ratings
dataset: team_games_5
plots: [ratings]
