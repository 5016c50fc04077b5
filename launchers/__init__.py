"""Plans, runs, records and mirrors the units of any study."""
