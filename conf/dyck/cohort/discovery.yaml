# @package _global_
# The seeds of the original finding. They are descriptive here.
planned_seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14]
