"""From a planned sweep to its results: check, execute, publish."""
