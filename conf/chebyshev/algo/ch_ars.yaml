# Augmented Random Search on a Chebyshev polynomial.
defaults: [/ars_schema@_here_, _self_]
name: ch_ars
steps: 80000
learning_rate: 0.018
delta_std: 0.1
n_delta: 4
n_top: 1
initial_scale: 1.0 # multiplies the initial coefficients, which are uniform in ±0.001
normalise: bounds # or running: the mean ± 3 standard deviations of all observations so far
