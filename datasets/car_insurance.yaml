title: Australian motor policies, 2004-05
credit: de Jong and Heller, Generalized Linear Models for Insurance Data; R package insuranceData, GPL-2
rows: 67856
module: car_insurance
origin:
  url: https://raw.githubusercontent.com/cran/insuranceData/5351f3c8e6fff843c7993b1c1d2669f6c1a58123/data/dataCar.rda
  sha256: 830124e270ffd4a77acd70a323a977f675ead52ac492733876810d30220a0869
  rows: 67856
simulation:
  seed: 1
  truth:
    # claimcst0 ~ C(agecat) + gender + area; Wald, log link, on the policies with a claim
    severity:
      Intercept: 7.7
      C(agecat)[2]: -0.15
      C(agecat)[3]: -0.25
      C(agecat)[4]: -0.25
      C(agecat)[5]: -0.35
      C(agecat)[6]: -0.3
      gender[M]: 0.15
      area[B]: -0.05
      area[C]: 0.05
      area[D]: 0.0
      area[E]: 0.15
      area[F]: 0.4
      lam: 720
    # numclaims ~ C(agecat) + gender + area + offset(log(exposure)); Poisson, log link
    frequency:
      Intercept: -1.6
      C(agecat)[2]: -0.15
      C(agecat)[3]: -0.2
      C(agecat)[4]: -0.25
      C(agecat)[5]: -0.45
      C(agecat)[6]: -0.45
      gender[M]: -0.05
      area[B]: 0.05
      area[C]: 0.0
      area[D]: -0.1
      area[E]: -0.05
      area[F]: 0.1
