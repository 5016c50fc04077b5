# The RL Baselines3 Zoo's TQC checkpoint.
defaults: [/zoo_schema@_here_, _self_]
name: zoo_tqc
network: tqc
