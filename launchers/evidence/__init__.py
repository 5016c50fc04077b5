"""The raw folders: their format, and how they are written, read and verified."""
