# The RL Baselines3 Zoo's PPO checkpoint.
defaults: [/zoo_schema@_here_, _self_]
name: zoo_ppo
network: ppo
