"""Whether units that ran side by side got in each other's way through a file. These functions read nothing."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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
    #: The path with the links to its folder resolved, so that a file has one name.
    resolved: Callable[[str], str] = str


def shared_files(events: Sequence[Event], ended: float, kinds: FileKinds) -> SharedFiles:
    """Of an attempt with these events. For one that still runs, `ended` is now."""
    changed = _uses_of_changed(_with_reads_of_moved(events), kinds)
    found = {path: {"relies": span} for path, span in _taken_for_its_own(events, changed, kinds).items()}
    for path, uses in changed.items():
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
            relies, writes = own[path].get("relies"), other[path].get("writes")
            if relies and writes and _overlap(relies, writes):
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
                uses[kinds.resolved(event.path)].append(event)
        elif event.use is Use.LOOKED and not event.stamp:  # Another unit may have tidied it away.
            if uses and (path := kinds.resolved(event.path)) in uses:
                uses[path].append(event)
        elif event.use is Use.MAPPED:
            own = uses.get(kinds.resolved(event.path), [])
            # Where units move a whole file into place, as caches do, each map stays with the file that it was made of.
            if own and not any(earlier.use is Use.REPLACED and earlier.detail for earlier in own):
                own.append(event)
        elif event.use in (Use.READ, Use.RAN) and uses:
            for path in _with_parents(kinds.resolved(event.path)):
                if path in uses:
                    uses[path].append(event)
                    break
    return uses


def _with_reads_of_moved(events: Sequence[Event]) -> Sequence[Event]:
    """A file that is renamed, and read by its new name, was as good as read when it left its old one."""
    moves: dict[str, int] = {}
    read_as_moved: set[int] = set()
    for index, event in enumerate(events):
        if event.use is Use.REPLACED and event.detail:
            moves[event.path] = index
        elif event.use is Use.READ and moves:
            read_as_moved.update(moves[path] for path in _with_parents(event.path) if path in moves)
    # A rename's removal of the old path is noted just before it.
    reads = [Event(Use.READ, events[index].detail, _time_of_removal(events, index)) for index in read_as_moved]
    return sorted([*reads, *events], key=lambda event: event.time) if reads else events


def _time_of_removal(events: Sequence[Event], move: int) -> float:
    earlier = (events[index] for index in range(move, -1, -1))
    return next((event.time for event in earlier if event.path == events[move].detail), events[move].time)


def _taken_for_its_own(
    events: Sequence[Event], changed: Mapping[str, list[Event]], kinds: FileKinds
) -> dict[str, list[float]]:
    """Where it saved a file, listed the folder, and read only a newer file of that type, as in loading "the latest".

    Gives each such newer file, with the time from the attempt's own save to the read.
    """
    listed = {kinds.resolved(f"{event.path}/").rstrip("/") for event in events if event.use is Use.LISTED}
    saved: dict[tuple[str, str], float] = {}
    read_back = set()
    for path, uses in changed.items():
        for place in _places_of(path, listed) if uses[0].use is Use.REPLACED else ():
            saved.setdefault(place, uses[0].time)
            if any(event.use is Use.READ for event in uses):
                read_back.add(place)
    found = {}
    for event in events if saved else ():
        if event.use is Use.READ and event.changed > min(saved.values()) and kinds.may_be_shared(event.path):
            path = kinds.resolved(event.path)
            for place in _places_of(path, listed) if path not in changed else ():
                if place not in read_back and saved.get(place, event.changed) < event.changed:
                    found[path] = [saved[place], event.time + READING_SECONDS]
    return found


def _places_of(path: str, folders: set[str]) -> list[tuple[str, str]]:
    """Each of those folders that holds the path, with the path's type."""
    return [(folder, os.path.splitext(path)[1]) for folder in _with_parents(path) if folder in folders]  # noqa: PTH122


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
    is_mapped = any(event.use is Use.MAPPED for event in reads)
    return [uses[0].time, reads[0].time if reads and not is_mapped else ended]


def _reading_back(uses: list[Event], ended: float) -> list[float]:
    """From the write whose content the attempt first read back, to its last such read. Empty if it read none."""
    since, span = None, list[float]()
    for event in uses:
        if event.use is Use.REMOVED:
            since = None
        elif event.use is Use.REPLACED or (event.use is Use.APPENDED and since is None):
            since = event.time
        elif event.use not in CHANGES and since is not None:
            until = ended if event.use is Use.MAPPED else min(event.time + READING_SECONDS, ended)
            span = [span[0], max(span[1], until)] if span else [since, until]
    return span


def _overlap(one: list[float], other: list[float]) -> bool:
    return one[0] < other[1] and other[0] < one[1]
