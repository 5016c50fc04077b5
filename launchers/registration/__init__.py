"""Protocols, their locks, and amendments to those."""
