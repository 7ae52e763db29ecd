title: Ten simulated games that All Stars lead 9-1 against Just Having Fun
credit: Simulated by bayesform
rows: 10
module: head_to_head
simulation:
  # The 9-1 score is set, not drawn: the seed only places the defeat.
  seed: 1
  truth:
    ratings:
      rating[All Stars]: 2.0
      rating[Just Having Fun]: -1.2
