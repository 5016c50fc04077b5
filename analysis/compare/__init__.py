"""Which group is better, by how much and how surely. Nothing is imported here, so that each module costs its own."""
