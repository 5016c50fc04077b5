# @package _global_
# A smoke test, with the budgets in budget/. It supports no claim.
planned_seeds: [0, 123]
cohorts: 1
env:
  starts: 5
