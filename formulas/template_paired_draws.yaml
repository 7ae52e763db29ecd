description: "Template: ratings from results with draws. Columns result (the home side's loss, draw or win), home, away."
formula: result ~ (1 | pair(home, away))
family: cumulative
levels:
  result: [loss, draw, win]
names:
  1|pair(home, away): rating
