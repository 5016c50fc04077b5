# PPO on three Chebyshev polynomials: mean, value and log sigma.
defaults: [/ppo_schema@_here_, _self_]
name: ch_ppo
steps: 70000
learning_rate: 0.001
n_steps: 2048
batch_size: 1048
n_epochs: 2
clip_range: 0.4
clip_range_vf: 0.4
# The spec is silent on the rest: our assumption, then Stable-Baselines3's defaults.
initial_log_sigma: 0.25
gamma: 0.99
gae_lambda: 0.95
ent_coef: 0.0
vf_coef: 0.5
max_grad_norm: 0.5
