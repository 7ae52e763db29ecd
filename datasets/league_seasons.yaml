title: Three simulated seasons of an eight-team league with drifting strengths, promotion and relegation
credit: Simulated by bayesform
rows: 168
module: league_seasons
simulation:
  seed: 1
  truth:
    goals:
      Intercept: 0.15
      home: 0.25
