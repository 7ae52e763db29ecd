description: How often does a motor policy claim? Poisson rates on all 67,856 policies, priced with insurance_severity.
dataset: car_insurance
formula: numclaims ~ C(agecat) + gender + area + offset(log(exposure))
family: poisson
priors:
  C(agecat): Normal(0, 1)
  gender: Normal(0, 1)
  area: Normal(0, 1)
relativities: true
actual_vs_expected: veh_age
lift: true
pure_premium:
  severity: insurance_severity
  by: agecat
hypotheses:
  - C(agecat)[6] < 0
plots: [relativities, lift]
