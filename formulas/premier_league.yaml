description: Attack and defence in the 2019-20 Premier League, partially pooled.
dataset: premier_league
matches:
  home: home_team
  away: away_team
  home_goals: home_goals
  away_goals: away_goals
formula: goals ~ 0 + home + (1|attack) + (1|defence)
family: poisson
zero_sum: [attack, defence]
priors:
  home: Normal(0, 10)
  1|attack: Normal(0, HalfNormal(1))
  1|defence: Normal(0, HalfNormal(1))
against: premier_league
season: true
hypotheses:
  - home > 0
plots: [attack_defence, goals, season]
