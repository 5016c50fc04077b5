"""Ties results to the code that made them."""
