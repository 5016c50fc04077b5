"""Thins an attempt's curves for MLflow. The evidence keeps every point."""

import bisect
import contextlib
import json
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar

from replab.launchers.evidence.batch import Attempt
from replab.launchers.evidence.files import CURVE_FILE
from replab.launchers.model.config import Json, flatten

MOST_POINTS = 64
#: The UI's numbers are doubles.
LARGEST_STEP = 2**53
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
    lines, alike = content.split(b"\n")[:-1], defaultdict(list)  # A last line may still be being written.
    for number, names in enumerate(re.sub(rb'": ?-?\d[\d.e+-]*', b"", content).split(b"\n")[:-1], start=1):
        alike[names].append(number)
    points = {}
    with contextlib.suppress(ValueError):  # The unit wrote a file of its own under that name.
        points = {
            n: json.loads(lines[n - 1]) for n in sorted(n for same in alike.values() for n in _evenly(same, most))
        }
    return {number: point for number, point in points.items() if isinstance(point, dict)}, len(lines)


def series_of(attempt: Attempt) -> tuple[dict[str, list[tuple[int, float, float]]], int]:
    """Each number's steps, times and values, with the final metrics. Also the count of points, if any is left out."""
    (curve, length), logged, step = thinned(attempt), defaultdict(list), 0
    for number, point in curve.items():
        given = point.get("step")
        step = math.floor(given) if isinstance(given, int | float) and abs(given) <= LARGEST_STEP else step
        for name, value in flatten(point).items():
            # A step that MLflow cannot hold becomes a metric, which a chart can take as its axis.
            if isinstance(value, int | float) and (name != "step" or value != step):
                logged[name].append((step, number, value))
    ended = attempt.ended or ((attempt.folder / CURVE_FILE).stat().st_mtime if curve else attempt.started)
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
    usage = {"seed": attempt.unit.seed, "wall_seconds": attempt.wall_seconds, "peak_memory_mb": attempt.peak_memory_mb}
    for name, value in ({key: used for key, used in usage.items() if used is not None} | attempt.metrics).items():
        # MLflow's tables show the value with the highest step, and of those the latest.
        step = max((point[0] for point in series.setdefault(name, [])), default=0)
        if [point[2] for point in series[name] if point[0] == step] != [value]:
            series[name].append((step, ended, value))
    return series, 0 if whole or not logged else length
