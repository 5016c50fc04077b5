"""From evidence to tables, verdicts and the report."""
