# @package _global_
# Compiled kernels that consume the same random streams as engine=sb3.
engine: fast
