description: "Template: an ordered response such as a 1 to 5 rating. Columns rating, x."
# If the ratings are text, add their order: levels: {rating: [poor, fair, good]}
formula: rating ~ x
family: cumulative
