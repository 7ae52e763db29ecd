description: "Template: rows shared between two groups. Columns y, x, group_1, group_2, share_1, share_2."
formula: y ~ x + (1 | mm(group_1, group_2, weights=[share_1, share_2]))
names:
  1|mm(group_1, group_2, weights=[share_1, share_2]): group
