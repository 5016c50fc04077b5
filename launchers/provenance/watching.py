"""The two calls by which a fork server and a unit's process come to be watched."""

from pathlib import Path


def watch_imports() -> None:
    """In a fork server, before it imports what its units share. What that reads counts for each of them."""


def watch_unit(folder: Path, watch: str) -> None:
    """In the process of the attempt with this folder, before any of the user's code. `watch` is the launcher's key.

    It may return in a child, while the calling process stays behind as the tracer and ends as that child does.
    """
