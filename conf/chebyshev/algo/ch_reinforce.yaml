# REINFORCE on two Chebyshev polynomials: mean and log sigma.
defaults: [/reinforce_schema@_here_, _self_]
name: ch_reinforce
episodes: 100
gamma: 0.9
learning_rate: 3e-4
sigma_learning_rate: 3e-5
initial_log_sigma: 0.25
selection_episodes: 50 # from random starts, the same for every policy
selection_seed: 10000
