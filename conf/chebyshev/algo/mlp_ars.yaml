# The same search, settings and budget as ch_ars, on sb3-contrib's own network: ReLU layers and a tanh output.
defaults: [/mlp_ars_schema@_here_, _self_]
name: mlp_ars
hidden: [16] # the shape of the Zoo's ARS. [] is a linear policy
steps: 80000
learning_rate: 0.018
delta_std: 0.1
n_delta: 4
n_top: 1
initial_scale: 1.0 # multiplies torch's initial weights
normalise: running # by the mean and standard deviation of all observations so far; or bounds, or none
