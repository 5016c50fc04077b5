"""Which group is better, by how much and how surely. Start reading at functions.py."""
