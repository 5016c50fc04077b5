# @package _global_
# For development and tuning, which must stay clear of seeds 0 to 29.
planned_seeds: [1000, 1001, 1002, 1003, 1004]
