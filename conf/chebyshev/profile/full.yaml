# @package _global_
# The whole protocol.
{}
