"""Runs units: on this machine, on Slurm or on Hugging Face Jobs, behind the one interface in `executor`."""
