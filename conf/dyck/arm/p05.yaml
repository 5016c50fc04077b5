# @package _global_
# LoopDeepNorm: alpha = (2N)^0.5 and beta = (8N)^-0.5.
model:
  p: 0.5
