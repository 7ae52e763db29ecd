description: "Template: pooled ratings, with the intercept as home advantage. Columns home_wins, home, away."
formula: home_wins ~ 1 + (1 | pair(home, away))
family: bernoulli
names:
  1|pair(home, away): rating
