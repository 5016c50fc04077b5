# @package _global_
# Stable-Baselines3, torch and Gymnasium themselves.
engine: sb3
