description: What drives the cost of a motor claim? Wald regression on Australian policies.
dataset: car_insurance
filter: claimcst0 > 0
formula: claimcst0 ~ C(agecat) + gender + area
family: wald
link: log
priors:
  Intercept: Normal(0, 5)
  gender: Normal(0, 5)
  C(agecat):
    2: Normal(0, 0.32)
    3: Normal(0, 6.94)
    4: Normal(0, 1.13)
    5: Normal(0, 5.44)
    6: Normal(0, 9.01)
  area:
    B: Normal(0, 0.86)
    C: Normal(0, 0.25)
    D: Normal(0, 1.3)
    E: Normal(0, 0.76)
    F: Normal(0, 5.33)
  lam: HalfCauchy(1)
against: insurance_claims
relativities: true
hypotheses:
  - area[F] > area[B]
  - gender[M] > 0
plots: [forest, relativities]
