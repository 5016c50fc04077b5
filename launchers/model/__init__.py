"""Frozen, typed records: cells, units, attempts and what a launch was asked to do. Nothing here reads or writes."""
