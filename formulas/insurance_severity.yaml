description: What does one claim cost? Gamma regression on each policy's average claim.
dataset: car_insurance
filter: numclaims > 0
# claimcst0 is a policy's total, so it is divided by the claims, which then weigh the average.
formula: weighted(claimcst0 / numclaims, numclaims) ~ C(agecat) + gender + area
family: gamma
link: log
priors:
  C(agecat): Normal(0, 1)
  gender: Normal(0, 1)
  area: Normal(0, 1)
  # A quasi-likelihood. Claims have a heavier tail than a gamma, so a fitted shape makes the intervals too narrow.
  alpha: sandwich
against: insurance_severity
relativities: true
plots: [relativities]
