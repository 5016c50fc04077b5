"""Whether a name of an attempt's data still has its stored version. Nothing here reads the disk."""

import hashlib
from typing import NamedTuple

from replab.launchers.model.source import ABSENT
from replab.launchers.provenance.data import FILES_IN, LINK, NAMES_IN

#: The version of an empty file, and so of a `.env` file that holds only credentials.
EMPTY = hashlib.sha256(b"").hexdigest()


class Found(NamedTuple):
    """What is known now of a name's path."""

    #: None if nothing is there.
    version: str | None
    #: Whether an attempt has written it, and whether it is in a version that an attempt left.
    is_written: bool = False
    is_as_left: bool = False
    is_cached: bool = False
    is_env_file: bool = False


def version_to_compare(kind: str, stored: str, found: Found) -> str | None:
    """`stored` if the result still stands. Otherwise the present version, or None for data that is missing."""
    if stored == ABSENT:
        sets_nothing = found.is_env_file and found.version == EMPTY
        return stored if found.version is None or found.is_as_left or sets_nothing else found.version
    if found.version is not None:
        return found.version
    can_come_back = found.is_cached or found.is_written
    if can_come_back or (found.is_env_file and stored == EMPTY):
        return stored
    return None if kind in ("", NAMES_IN, FILES_IN, LINK) else ABSENT
