description: "Template: whether there is a cost, and how large it is if so. Columns cost, x."
formula:
  - cost ~ x
  - psi ~ x
family: hurdle_gamma
