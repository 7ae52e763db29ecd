description: Pure premium in one model. Tweedie regression on all 67,856 policies.
dataset: car_insurance
# The offset divides each policy's dispersion by its exposure: the actuarial prior weight.
formula:
  - I(claimcst0 / exposure) ~ C(agecat) + gender + area
  - phi ~ 1 + offset(-log(exposure))
family: tweedie
priors:
  C(agecat): Normal(0, 1)
  gender: Normal(0, 1)
  area: Normal(0, 1)
relativities: true
lift: true
plots: [relativities, lift]
