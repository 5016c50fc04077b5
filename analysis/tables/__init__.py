"""Evidence as CSV tables and as DataFrames."""
