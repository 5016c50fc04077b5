# @package _global_
# The control: alpha = beta = 1.
model:
  p: 0.0
