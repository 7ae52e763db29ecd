description: "Template: an effect that only rises or only falls along ordered levels. Columns y, grade."
# If the grades are text, add their order: levels: {grade: [low, medium, high]}
formula: y ~ mo(grade)
