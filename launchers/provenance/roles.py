"""From an attempt's events to the role that each path has in its result. Nothing here reads the disk."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum

from replab.launchers.provenance.events import WRITES, Event, Use
from replab.launchers.provenance.places import NO_INPUTS, Place, Places
from replab.launchers.provenance.watcher import SCRIPT_SUFFIXES

EXTENSION_MODULE = re.compile(r"\.(cpython-[^/]*|abi3)\.so$")
SHARED_LIBRARY = re.compile(r"/lib[^/]*\.(so(\.[\d.]+)?|dylib)$")
#: What Python looks for as it imports, starts or shows a traceback, and SQLite beside each database.
#: The import of transformers resolves the path `src`.
ROUTINE_LOOKS = re.compile(r"/(__init__\.(?!py$)[^/]*|<[^/]*|pyvenv\.cfg|pybuilddir\.txt|src|[^/]*-wal)$")
#: replab and SQLite keep these, and no unit's result comes from them.
BOOKKEEPING = (".protocol.yaml", ".lock.json", "/mlflow.db", "-journal", "-shm")


class Role(Enum):
    CODE = "code"
    #: It tells which distribution was imported.
    LIBRARY = "library"
    DATA = "data"
    ABSENCE = "absence"
    #: The unit found it absent, and then wrote it.
    MADE = "made"
    #: It was looked at, and not read.
    PRESENCE = "presence"
    LISTING = "listing"
    NONE = "none"


@dataclass(slots=True)
class Usage:
    """All that an attempt did with one path."""

    #: What was there when the path was first used. Empty if nothing was.
    stamp: str = ""
    read: bool = False
    looked: bool = False
    #: Whether it was found absent before the attempt wrote to it.
    missed: bool = False
    ran: bool = False
    imported: bool = False
    #: The stamps with which other programs than the unit's own process have read or run it.
    of_children: frozenset[str] = frozenset()
    #: The names that the folder had when it was first listed.
    names: list[str] | None = None
    writes: frozenset[Use] = frozenset()
    #: Only the disk can tell these two. Whether it is no longer as it was before the attempt's first write.
    changed: bool = False
    #: Whether it ran and starts as a program does. The audit hook notes every file that a command names.
    is_program: bool = False


def is_git(program: str) -> bool:
    return program == "git" or program.startswith("git-")


def usages_in(events: Iterable[Event]) -> dict[str, Usage]:
    """What git has read or looked for is left out: it reads the whole project to say whether anything was edited."""
    usages: dict[str, Usage] = {}
    of_paths = {Use.READ, Use.LOOKED, Use.LISTED, Use.RAN, Use.IMPORTED, *WRITES}
    for use, path, _, stamp, program, detail in events:
        if use not in of_paths or (program and is_git(program) and use not in WRITES):
            continue
        usage = usages.get(path)
        if usage is None:
            usage = usages[path] = Usage(stamp, missed=not stamp and use is Use.LOOKED)
        elif not usage.stamp and not usage.writes:
            usage.stamp = stamp if use not in WRITES else ""  # Another process has made it meanwhile.
        if use is Use.READ:
            usage.read = True
        elif use is Use.LOOKED:
            usage.looked = True
        elif use is Use.RAN:
            usage.ran = True
        elif use is Use.IMPORTED:
            usage.imported = True
        elif use is Use.LISTED:
            usage.names = usage.names or [name for name in detail.split("/") if name]
        else:
            usage.writes |= {use}
        if program and use in (Use.READ, Use.RAN, Use.IMPORTED):
            usage.of_children |= {stamp}
    return usages


def role_of(path: str, usage: Usage, places: Places) -> tuple[Role, str]:
    """The role, and for a path that has none the reason."""
    place = places.of(path)
    if place is Place.LIBRARY and (usage.imported or (usage.of_children and path.endswith((".so", ".py")))):
        return Role.LIBRARY, ""
    if place in NO_INPUTS:
        return Role.NONE, place.value
    if path.endswith(BOOKKEEPING):
        return Role.NONE, Place.TOOL.value
    if usage.changed:
        return _role_of_written(usage, place)
    if not usage.stamp:
        if place in (Place.PROJECT, Place.NAMED) and not ROUTINE_LOOKS.search(path):
            return Role.ABSENCE, ""
        return Role.NONE, "absent, outside the project and not named by the config"
    if usage.names is not None:
        if place in (Place.CACHE, Place.OUTPUTS):
            return Role.NONE, "a listing of a cache or of the outputs"
        return Role.LISTING, ""
    if not usage.stamp.endswith("file"):
        return Role.NONE, "no file, and not listed"
    if usage.read or usage.ran or usage.imported or usage.writes:
        return _role_of_read(path, usage, place, places)
    if place is Place.CACHE or path.endswith(".py"):
        return Role.NONE, "only looked at"
    return Role.PRESENCE, ""


def _role_of_written(usage: Usage, place: Place) -> tuple[Role, str]:
    """Had the file been there, a unit that looked for it might have read it. A log or a database it would have kept."""
    is_replaced = Use.REPLACED in usage.writes or not usage.writes
    if usage.missed and is_replaced and (usage.read or place in (Place.PROJECT, Place.NAMED)):
        return Role.MADE, ""
    return Role.NONE, "written by the unit"


def _role_of_read(path: str, usage: Usage, place: Place, places: Places) -> tuple[Role, str]:
    if place is Place.CACHE:
        return Role.DATA, ""
    if usage.imported or (path.endswith(".so") and EXTENSION_MODULE.search(path)):
        return Role.CODE, ""
    if usage.is_program and places.in_project(path):
        return Role.CODE, ""
    if place is Place.PROJECT and path.endswith(SCRIPT_SUFFIXES):
        return Role.CODE, ""
    if place is Place.ELSEWHERE and SHARED_LIBRARY.search(path) and not path.startswith(f"{places.user_home}/"):
        return Role.NONE, Place.SYSTEM.value  # Such as a cluster's modules, which not every node has.
    return Role.DATA, ""
