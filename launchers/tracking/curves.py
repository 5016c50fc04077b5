"""Thins an attempt's curves for MLflow. The evidence keeps every point."""

import bisect
import contextlib
import json
import math
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeVar

from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.files import CURVE_FILE
from replab.launchers.execution.logs.gather import pending_points
from replab.launchers.model.attempt import Status
from replab.launchers.model.config import Json, flatten

MOST_POINTS = 64
#: The UI's numbers are doubles.
LARGEST_STEP = 2**53
#: The metrics that replab adds to each attempt's own.
USAGE = ("seed", "wall_seconds", "peak_memory_mb")
#: A step, a time and a value.
TimedValue = tuple[int, float, float]
T = TypeVar("T")


def _evenly(items: Sequence[T], most: int) -> list[T]:
    """The stride is a power of two, so that the points sent during a run include those that are kept at its end."""
    return [*items[: -1 : 1 << ((len(items) - 1) // most).bit_length()], items[-1]]


def thinned(attempt: Attempt, most: int = MOST_POINTS) -> tuple[dict[int, Json], int]:
    """Some of the points that were logged, by their number from 1, and how many there are in all.

    Only those are parsed. Points with the same names are thinned together, so a name that is seldom logged stays.
    """
    path = attempt.folder / CURVE_FILE
    content = attempt.read(CURVE_FILE) if CURVE_FILE in attempt.files else path.read_bytes() if path.exists() else b""
    lines = content.split(b"\n")[:-1]  # A last line may still be being written.
    alike: dict[object, list[int]] = defaultdict(list)
    for number, names in enumerate(re.sub(rb'": ?-?\d[\d.e+-]*', b"", content).split(b"\n")[:-1], start=1):
        alike[names].append(number)
    points = {}
    with contextlib.suppress(ValueError):  # The unit wrote a file of its own under that name.
        points = {number: json.loads(lines[number - 1]) for number in _some_of_each(alike.values(), most)}
    points = {number: point for number, point in points.items() if isinstance(point, dict)}

    pending = pending_points(attempt, taken={name for point in points.values() for name in point})
    alike.clear()
    for place, point in enumerate(pending):
        alike[point.get("part"), *point].append(place)
    points |= {len(lines) + 1 + place: pending[place] for place in _some_of_each(alike.values(), most)}
    return points, len(lines) + len(pending)


def _some_of_each(groups: Iterable[list[int]], most: int) -> list[int]:
    return sorted(number for group in groups for number in _evenly(group, most))


def series_of(attempt: Attempt) -> tuple[dict[str, list[TimedValue]], int]:
    """Each number's steps, times and values, with the final metrics. Also the count of points, if any is left out."""
    curve, length = thinned(attempt)
    logged, ended = _by_name(curve), _end_of(attempt)
    marks = [[0, attempt.started], *attempt.time_marks, [length, ended]]

    def time_of(number: float) -> float:
        place = min(bisect.bisect_left(marks, number, key=lambda mark: mark[0]), len(marks) - 1)
        (before, early), (after, late) = marks[place - 1], marks[place]
        return min(early + (late - early) * (number - before) / (after - before), ended - 0.002)

    series = {
        name: [(step, time_of(number), value) for step, number, value in _evenly(points, MOST_POINTS)]
        for name, points in logged.items()
    }
    whole = len(curve) == length and all(len(series[name]) == len(logged[name]) for name in logged)
    usage = dict(zip(USAGE, (attempt.unit.seed, attempt.wall_seconds, attempt.peak_memory_mb), strict=True))
    for name, value in ({key: used for key, used in usage.items() if used is not None} | attempt.metrics).items():
        # MLflow's tables show the value with the highest step, and of those the latest.
        step = max((point[0] for point in series.setdefault(name, [])), default=0)
        if [point[2] for point in series[name] if point[0] == step] != [value]:
            series[name].append((step, ended, value))
    if attempt.status in (Status.FAILED, Status.INTERRUPTED):
        # Its last values are no results. MLflow sorts NaN last, in either direction.
        for name in series.keys() - USAGE:
            series[name].append((max(point[0] for point in series[name]) + 1, ended, math.nan))
    return series, 0 if whole or not logged else length


def _by_name(curve: dict[int, Json]) -> dict[str, list[tuple[int, int, float]]]:
    """Each number's steps, the numbers of its points, and its values. A part's name goes before the number's."""
    logged, step = defaultdict(list), 0
    for number, point in curve.items():
        given = point.get("step")
        if isinstance(given, int | float) and abs(given) <= LARGEST_STEP:
            step = math.floor(given)
        prefix = f"{point['part']}/" if isinstance(point.get("part"), str) else ""
        for name, value in flatten(point).items():
            # A step that MLflow cannot hold becomes a metric, which a chart can take as its axis.
            if isinstance(value, int | float) and (name != "step" or value != step):
                logged[prefix + name].append((step, number, value))
    return logged


def _end_of(attempt: Attempt) -> float:
    if attempt.status is Status.RUNNING:
        return time.time()
    path = attempt.folder / CURVE_FILE
    return attempt.ended or (path.stat().st_mtime if path.exists() else attempt.started)
