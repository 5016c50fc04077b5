"""A block as one compiled forward and one compiled backward pass, for CPUs."""
