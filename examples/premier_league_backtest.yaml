# Weekly back-test over 2018-19 and 2019-20. It reads football-data.co.uk's Premier League files from 2015-16
# to 2019-20, stacked, with a column Season:
#   bayesform run examples/premier_league_backtest.yaml --data premier_league_2015_2020.csv --out backtest
matches: {home: HomeTeam, away: AwayTeam, home_goals: FTHG, away_goals: FTAG, date: Date, season: Season}
models:
  static: premier_league_forecast
  decayed: {extends: premier_league_forecast, matches: {half_life: 365}}
  dixon_coles: {extends: premier_league_dixon_coles, matches: {half_life: 365}}
  dynamic: premier_league_dynamic
backtest:
  start: 2018-08-07
  every: 7D
  odds: [PSCH, PSCD, PSCA]
seed: 1
