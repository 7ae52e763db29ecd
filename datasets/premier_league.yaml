title: Premier League matches, 2019-20
credit: Maggie Lieu's Stan tutorials; no licence stated
rows: 329
module: premier_league
origin:
  url: https://raw.githubusercontent.com/MaggieLieu/STAN_tutorials/6616b30827530521e2d5f9cf3f3e2fccc761c27d/Hierarchical/premiereleague.csv
  sha256: 88059317a6356cbe99770876cb1702cc28dfcbdcbc7a2e2c3ec0a84c6b401dfa
  rows: 329
simulation:
  seed: 1
  truth:
    # goals ~ 0 + home + (1|attack) + (1|defence); Poisson, log link.
    # Each team's effects are drawn, then made to sum to zero and have exactly these sds.
    goals:
      home: 0.35
      1|attack_sigma: 0.35
      1|defence_sigma: 0.25
