"""Takes a question from a locked protocol to a verdict."""
