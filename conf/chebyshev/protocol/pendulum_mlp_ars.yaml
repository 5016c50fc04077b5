# @package algo
steps: 2000000
delta_std: 0.3
n_delta: 8
n_top: 8
