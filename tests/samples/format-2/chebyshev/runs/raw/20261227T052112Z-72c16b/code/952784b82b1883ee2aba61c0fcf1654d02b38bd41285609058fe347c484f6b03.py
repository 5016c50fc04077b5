"""`engine=fast`: compiled kernels that consume the random streams of `engine=sb3`."""
