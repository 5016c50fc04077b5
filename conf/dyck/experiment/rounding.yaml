# @package _global_
# How much of the spread between seeds is only rounding: the first three pairs, each perturbed four times. Exploratory.
planned_seeds: [15, 16, 17]
sweep: ["perturbation=1,2,3,4 arm=p0,p05"]
