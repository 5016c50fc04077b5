# The RL Baselines3 Zoo's SAC checkpoint.
defaults: [/zoo_schema@_here_, _self_]
name: zoo_sac
network: sac
