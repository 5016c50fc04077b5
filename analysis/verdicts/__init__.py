"""From a lock and its evidence to verdicts."""
