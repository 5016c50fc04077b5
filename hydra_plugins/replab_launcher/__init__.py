"""`hydra/launcher=replab` and `replab_slurm`."""
