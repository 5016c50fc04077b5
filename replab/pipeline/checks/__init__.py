"""Decides whether stored results may still be used."""
