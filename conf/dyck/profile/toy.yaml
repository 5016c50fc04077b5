# @package _global_
# A smoke test of a few seconds. It supports no claim.
planned_seeds: [1000, 1001]
train:
  steps: 30
  warmup_steps: 5
  curriculum_steps: 15
validation:
  examples: 128
  every: 10
evaluation:
  examples: 64
