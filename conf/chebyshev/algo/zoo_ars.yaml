# The RL Baselines3 Zoo's ARS checkpoint.
defaults: [/zoo_schema@_here_, _self_]
name: zoo_ars
network: ars
