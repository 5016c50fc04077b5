"""Statistics, verdicts, comparisons, tables, figures, reports and bundles, for any study."""
