"""Runs units on a cluster: Slurm or Hugging Face Jobs. The jobs go on if the terminal that submitted them dies."""
