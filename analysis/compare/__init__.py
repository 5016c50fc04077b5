"""Which group is better, by how much and how surely. Start at functions.py. This file imports nothing, to stay quick."""
