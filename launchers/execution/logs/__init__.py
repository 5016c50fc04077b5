"""What a unit logged or printed, read back as curves and metrics."""
