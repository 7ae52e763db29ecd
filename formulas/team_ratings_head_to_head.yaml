description: Ten games that All Stars lead 9-1. The ratings overlap, yet their difference is clear.
extends: team_ratings
dataset: team_games_head_to_head
plots: [ratings]
