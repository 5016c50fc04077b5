"""`engine=sb3`: Stable-Baselines3, torch and Gymnasium themselves."""
