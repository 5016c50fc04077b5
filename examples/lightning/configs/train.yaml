defaults:
  - _self_
  - data: rings
  - model: network
  - paths: default
  - trainer: cpu

seed: 0
