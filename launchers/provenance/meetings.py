"""Whether units that ran side by side got in each other's way through a file. These functions read nothing."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from replab.launchers.model.attempt import AttemptRecord
from replab.launchers.provenance.events import Event, Use

#: For each file, up to two spans of time: while the attempt `writes` it, and while it `relies` on its being its own.
SharedFiles = dict[str, dict[str, list[float]]]
#: Only the opening of a file is seen. Reading it is taken to last this long, which also covers clocks that differ.
READING_SECONDS = 1.0
#: A database keeps its writers apart by itself, and so an update in place is none of these.
CHANGES = (Use.REPLACED, Use.APPENDED, Use.REMOVED)
BESIDE_A_DATABASE = ("-journal", "-wal", "-shm")
ON_EACH_NODE = ("/tmp/", "/var/tmp/")


class FileKinds(NamedTuple):
    """What is known of a file by its path."""

    #: False for one that no other unit would write, or that no result depends on.
    may_be_shared: Callable[[str], bool]
    #: Whether replab reads it for metrics, after the unit has ended.
    is_log: Callable[[str], bool]


def shared_files(events: Iterable[Event], ended: float, kinds: FileKinds) -> SharedFiles:
    """Of an attempt with these events. For one that still runs, `ended` is now."""
    found = {}
    for path, uses in _uses_of_changed(events, kinds).items():
        spans = {"writes": _writing(uses, ended)}
        if kinds.is_log(path):
            spans = {"writes": [uses[0].time, ended], "relies": [uses[0].time, ended]}
        elif reading_back := _reading_back(uses, ended):
            spans["relies"] = reading_back
        found[path] = spans
    return found


def relies_on_any(files: SharedFiles) -> bool:
    return any("relies" in spans for spans in files.values())


def met_in(own: SharedFiles, others: Iterable[SharedFiles]) -> str:
    """A file that another attempt wrote while this one relied on it. It is empty if there is none."""
    for other in others:
        for path in sorted(own.keys() & other.keys()):
            if "relies" in own[path] and _overlap(own[path]["relies"], other[path]["writes"]):
                return path
    return ""


def meetings(attempts: Iterable[AttemptRecord]) -> dict[str, str]:
    """From the records of attempts on one file system: the id of each whose result cannot count, and the file."""
    users = defaultdict(list)
    for attempt in attempts:
        for path in attempt.shared_files:
            users[path].append(attempt)
    found: dict[str, str] = {}
    for path, sharing in sorted(users.items()):
        for attempt in sharing:
            others = (other.shared_files for other in sharing if other is not attempt)
            if "relies" in attempt.shared_files[path] and met_in({path: attempt.shared_files[path]}, others):
                found.setdefault(attempt.id, path)
    return found


def as_seen_by_other_nodes(files: SharedFiles, machine: str) -> SharedFiles:
    """A temporary file is another one on each machine."""
    return {f"{machine}:{path}" if path.startswith(ON_EACH_NODE) else path: spans for path, spans in files.items()}


def cause_for(path: str) -> str:
    return f"another unit wrote {path} while this one was using it"


def advice_for(path: str) -> str:
    return (
        f"units keep overwriting each other's {path}, so the sweep goes on one unit at a time. "
        "To run them side by side, write that file into the unit's own folder: run.folder, Hydra's output "
        "directory (hydra.job.chdir=true), or a command's {folder}"
    )


def _uses_of_changed(events: Iterable[Event], kinds: FileKinds) -> dict[str, list[Event]]:
    """For each path that the attempt changed: its changes, and the reads since the first, of it or of a file in it."""
    uses: dict[str, list[Event]] = defaultdict(list)
    for event in events:
        if event.use in CHANGES or (event.use is Use.UPDATED and kinds.is_log(event.path)):
            if kinds.may_be_shared(event.path) and not event.path.endswith(BESIDE_A_DATABASE):
                uses[event.path].append(event)
        elif event.use in (Use.READ, Use.RAN) and uses:
            for path in _with_parents(event.path):
                if path in uses:
                    uses[path].append(event)
                    break
    return uses


def _with_parents(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]


def _writing(uses: list[Event], ended: float) -> list[float]:
    """No closing is seen, so the last write lasts until the attempt reads or removes the file, or ends."""
    last = max(index for index, event in enumerate(uses) if event.use in CHANGES)
    if uses[last].use is Use.REMOVED:
        return [uses[0].time, uses[last].time]
    reads = uses[last + 1 :]
    return [uses[0].time, reads[0].time if reads else ended]


def _reading_back(uses: list[Event], ended: float) -> list[float]:
    """From the write whose content the attempt first read back, to its last such read. Empty if it read none."""
    since, span = None, list[float]()
    for event in uses:
        if event.use is Use.REMOVED:
            since = None
        elif event.use is Use.REPLACED or (event.use is Use.APPENDED and since is None):
            since = event.time
        elif event.use not in CHANGES and since is not None:
            span = [span[0] if span else since, min(event.time + READING_SECONDS, ended)]
    return span


def _overlap(one: list[float], other: list[float]) -> bool:
    return one[0] < other[1] and other[0] < one[1]
