"""Long lists of names in short messages."""

from collections.abc import Iterable

MOST_NAMED = 6


def abridged(names: Iterable[str]) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names[:MOST_NAMED]) + (f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else "")
