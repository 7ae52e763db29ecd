# From the raw file of the R package CASdatasets to a tariff workbook and a report:
#   bayesform run examples/insurance_belgium.yaml --data beMTPL97.rda --out belgium
description: A motor tariff for 163,212 Belgian policies, with smooths of age and a spatial effect.
formula: nclaims ~ coverage + fuel + cut(power, [40, 60, 80]) + bm + s(ageph, k=10) + s(long, lat, k=30) + offset(log(expo))
family: poisson
holdout: {fraction: 0.2}
seed: 1
tariff:
  labels: postcode
  severity: &severity
    formula: weighted(amount / nclaims, nclaims) ~ coverage + bm + s(ageph, k=10)
    family: gamma
    link: log
    filter: nclaims > 0
    priors: {alpha: sandwich}
gini: {severity: *severity}
deviance: {severity: *severity}
lift: {severity: *severity}
actual_vs_expected: {severity: *severity, by: [ageph, coverage, bm, sex, agec]}
plots: [tariff, lift, actual_vs_expected]
