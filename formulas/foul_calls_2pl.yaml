description: The foul model with a base rate and a discrimination for each call type, which scales the players' effects.
dataset: nba_fouls
formula:
  - foul_called ~ baseline + exp(discrimination) * skill
  - baseline ~ 0 + season + (1|call_type)
  - discrimination ~ 0 + (1|call_type)
  - skill ~ 0 + (1|disadvantaged_player) + (1|committing_player)
nonlinear: true
family: bernoulli
# The log discriminations sum to zero, which fixes the scale of the skills.
zero_sum: [call_type]
priors:
  baseline_season: Normal(0, 2.5)
  baseline_1|call_type: Normal(0, 1.5)
  discrimination_1|call_type: Normal(0, 0.5)
  skill_1|disadvantaged_player: Normal(0, HalfNormal(5))
  skill_1|committing_player: Normal(0, HalfNormal(5))
against: foul_calls_2pl
