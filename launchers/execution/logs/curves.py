"""Joins a unit's logs into its curve: which logs are one run, which are parts, and what each value is called."""

import bisect
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from replab.launchers.execution.logs.readers import Log, Series
from replab.launchers.model.attempt import Metrics
from replab.launchers.model.config import Json

#: Each name's curve, in one run.
Curves = dict[str, Series]
#: The folder that Lightning makes for each `Trainer`.
VERSION = re.compile(r"version_\d+")


def points_of(logs: Iterable[Log]) -> list[Json]:
    """Each has a `step` and the values at it. It has a `part` too where several runs logged one name."""
    runs = _runs(logs)
    by_part: dict[str, Curves] = defaultdict(dict)
    for name in dict.fromkeys(name for curves in runs.values() for name in curves):
        folders = [folder for folder, curves in runs.items() if curves.get(name)]
        for folder, (shown, part) in _names_and_parts(name, folders).items():
            by_part[part][shown] = runs[folder][name]
    return [point for part, curves in by_part.items() for point in _by_step(curves, part)]


def last_values(points: Iterable[Json]) -> Metrics:
    """Each number's last value. Where only parts have it, the mean of theirs."""
    by_name: dict[str, dict[str, float]] = defaultdict(dict)
    for point in points:
        part = str(point.get("part", ""))
        for name, value in point.items():
            if name not in ("step", "part") and isinstance(value, int | float):
                by_name[name][part] = value
    return {name: last[""] if "" in last else sum(last.values()) / len(last) for name, last in by_name.items()}


def first_winning(sources: Iterable[Sequence[Json]], taken: Collection[str] = ()) -> list[Json]:
    """The points of all sources. A name that is taken, or that an earlier source has, is left out."""
    points, known = [], set(taken)
    for source in sources:
        fresh = {name for point in source for name in point} - known - {"step", "part"}
        kept = fresh | {"step", "part"}
        for point in source:
            if not fresh.isdisjoint(point):
                points.append({name: value for name, value in point.items() if name in kept})
        known |= fresh
    return points


def _runs(logs: Iterable[Log]) -> dict[str, Curves]:
    """Each run's curves, by its folder."""
    runs: dict[str, Curves] = {}
    #: For each folder that holds versions, the one in which the latest run began.
    latest: dict[str, str] = {}
    for log in logs:
        folder = log.folder
        parent, own = posixpath.split(folder)
        if VERSION.fullmatch(own):
            if parent not in latest or not _goes_on(runs[latest[parent]], log):
                latest[parent] = folder
            folder = latest[parent]
        curves = runs.setdefault(folder, {})
        if log.purge_step is not None:
            for curve in curves.values():
                _cut(curve, log.purge_step)
        for name, series in log.series.items():
            _extend(curves.setdefault(name, []), series)
    return runs


def _goes_on(curves: Curves, log: Log) -> bool:
    """Whether a log continues a run, as after a checkpoint. A fold starts from the beginning instead."""
    shared = [(curves[name], series) for name, series in log.series.items() if curves.get(name)]
    return bool(shared) and all(_starts_later(*pair) or _has_no_step(*pair) for pair in shared)


def _starts_later(earlier: Series, later: Series) -> bool:
    """By a whole interval of logging, since folds of unequal size do not log at just the same steps."""
    interval = max(series[1][0] - series[0][0] if len(series) > 1 else 0 for series in (earlier, later))
    return interval > 0 and later[0][0] >= earlier[0][0] + interval


def _has_no_step(earlier: Series, later: Series) -> bool:
    """A logger that is given no step writes 0. So a single value at 0, after higher steps, is a final one."""
    return len(later) == 1 and later[0][0] == 0 and bool(earlier) and earlier[-1][0] > 0


def _extend(curve: Series, series: Series) -> None:
    """Where the steps go back, as in a run that was resumed, the new points replace the old, as in TensorBoard."""
    for place, (step, value) in enumerate(series):
        if curve and (step < curve[-1][0] or (place == 0 and step == curve[-1][0])):
            if _has_no_step(curve, series[place : place + 2]):
                curve.append((curve[-1][0], value))
                continue
            _cut(curve, step)
        curve.append((step, value))


def _cut(curve: Series, step: float) -> None:
    del curve[bisect.bisect_left(curve, step, key=lambda point: point[0]) :]


def _names_and_parts(name: str, folders: Sequence[str]) -> dict[str, tuple[str, str]]:
    """For each folder that logged a name: what it is called there, and the part, which may be empty.

    Folders that differ only by a number are parts of one curve. Others put what sets them apart before the name.
    """
    families = defaultdict(list)
    for folder in folders:
        # TensorBoard's `add_scalars` makes folders such as `accuracy_top1` and `accuracy_top5`, which are no folds.
        is_named_line = posixpath.basename(folder).startswith(f"{name.replace('/', '_')}_")
        families[folder if is_named_line else re.sub(r"\d+", "0", folder)].append(folder)
    homes, parts = {}, {}
    for family in families.values():
        for folder in family:
            homes[folder], parts[folder] = _home_and_part(folder, family)
    if not homes:
        return {}
    shared = posixpath.commonpath(list(homes.values()))
    below = [folder for folder in folders if homes[folder] != shared]
    are_children = len({homes[folder] for folder in below}) == 1 and all(parts[folder] for folder in below)
    has_one_parent = len(folders) == len(below) + 1
    if are_children and has_one_parent:
        return {folder: (name, parts[folder]) for folder in folders}
    prefixes = {folder: homes[folder].removeprefix(shared).lstrip("/") for folder in folders}
    return {folder: (f"{prefixes[folder]}/{name}" if prefixes[folder] else name, parts[folder]) for folder in folders}


def _home_and_part(folder: str, family: Sequence[str]) -> tuple[str, str]:
    """`logs/fold_1/train`, among other folds, is the part `fold_1` of `logs/fold/train`."""
    home, part = [], []
    for own, *others in zip(*(member.split("/") for member in (folder, *family)), strict=True):
        differs = any(other != own for other in others)
        if differs:
            part.append(own)
        if not VERSION.fullmatch(own):
            home.append(re.sub(r"[-_=.]*\d+", "", own) if differs else own)
    return "/".join(filter(None, home)), "/".join(part)


def _by_step(curves: Mapping[str, Series], part: str) -> list[Json]:
    """Values of one step share a point. A name that was logged twice at a step makes a second point."""
    points: dict[tuple[float, int], Json] = {}
    for name, curve in curves.items():
        seen: Counter[float] = Counter()
        for step, value in curve:
            key = (step, seen[step])
            seen[step] += 1
            if key not in points:
                points[key] = {"step": step, "part": part} if part else {"step": step}
            points[key][name] = value
    return [points[key] for key in sorted(points)]
