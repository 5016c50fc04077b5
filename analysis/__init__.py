"""Tables, coverage, statistics, verdicts and the report shell, for any study."""
