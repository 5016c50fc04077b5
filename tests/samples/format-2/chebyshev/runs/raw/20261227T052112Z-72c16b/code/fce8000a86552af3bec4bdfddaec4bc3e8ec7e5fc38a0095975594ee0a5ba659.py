"""The RL Baselines3 Zoo's neural baselines."""
