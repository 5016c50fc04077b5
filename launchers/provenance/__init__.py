"""What a result depends on: code, data, libraries and the machine."""
