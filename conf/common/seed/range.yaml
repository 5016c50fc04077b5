# @package _global_
# The planned seeds of each cell.
seed: range
