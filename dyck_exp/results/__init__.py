"""From evidence to tables, the verdict and the report."""
