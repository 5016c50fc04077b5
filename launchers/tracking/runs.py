"""What a run holds, in the names and values that MLflow accepts."""

import bisect
import math
import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from replab.launchers.evidence.batch import Attempt
from replab.launchers.evidence.files import CURVE_FILE
from replab.launchers.model.config import fingerprint, flatten, map_text
from replab.launchers.model.errors import harmless

LONGEST_KEY, LONGEST_VALUE = 250, 5000
MOST_CURVE_POINTS = 64
#: The UI's numbers are doubles.
LARGEST_STEP = 2**53
NUMBER = (int, float)
EXPERIMENT_KIND = ("mlflow.experimentKind", "custom_model_development")
DESCRIPTION = "mlflow.note.content"
#: The tags that say how far a stored run is up to date.
TAGS_READ: tuple[str, ...] = (
    "attempt_id",
    "sweep",
    "view",
    "study",
    "cell",
    "counted",
    "outcome",
    "discarded",
    DESCRIPTION,
)
TAGS_READ += ("units_hash", "description_hash")


class Point(NamedTuple):
    key: str
    step: int
    milliseconds: int
    value: float


@dataclass
class Content:
    name: str
    status: str
    started: float
    ended: float | None
    tags: dict[str, str]
    params: dict[str, str] = field(default_factory=dict)
    points: list[Point] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)

    def with_texts(self, change: Callable[[str], str]) -> "Content":
        """The same, with a change made to its name, its values and its files."""
        files = {
            name: change(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
            for name, data in self.files.items()
        }
        tags, params = map_text(self.tags, change), map_text(self.params, change)
        return replace(self, name=change(self.name), tags=tags, params=params, files=files)


@dataclass
class StoredRun:
    id: str
    status: str
    active: bool
    tags: dict[str, str]


def keys_for(names: Iterable[str]) -> dict[str, str]:
    """A name that MLflow accepts stays. Any other is cleaned, and gets a hash if that is not enough."""
    cleaned = {name: re.sub(r"[^\w. /-]", "_", name) for name in names}
    keys: dict[str, str] = {}
    for name in sorted(cleaned, key=lambda name: (cleaned[name] != name, name)):
        key = cleaned[name]
        is_path = posixpath.normpath(key) == key != "." and not key.startswith(("..", "/"))
        if key in keys or len(key) > LONGEST_KEY or not is_path:
            key = f"{key.replace('/', '_').lstrip('.')[: LONGEST_KEY - 9]}-{fingerprint(name)[:8]}"
        keys[key] = name
    return {name: key for key, name in keys.items()}


def text(value: object, longest: int = LONGEST_VALUE) -> str:
    return harmless(str(value)[:longest]).encode(errors="backslashreplace").decode()[:longest]


def texts(values: Mapping[str, object]) -> dict[str, str]:
    return {key: text(values[name]) for name, key in keys_for(values).items()}


def points_of(series: Mapping[str, list[tuple[int, float, float]]]) -> list[Point]:
    """Of each name's steps, times and values. MLflow would store infinity as the largest float."""
    return [
        Point(key, step, int(time * 1000), float(value) if abs(value) <= sys.float_info.max else math.nan)
        for name, key in keys_for(series).items()
        for step, time, value in series[name]
    ]


def series_of(attempt: Attempt) -> tuple[dict[str, list[tuple[int, float, float]]], int]:
    """The thinned curve of each number that was logged, with the final metrics, and the longest curve's length."""
    curve, logged, step = attempt.curve(), defaultdict[str, list[tuple[int, int, Any]]](list), 0
    for number, point in enumerate(curve, start=1):
        given = point.get("step")
        step = math.floor(given) if isinstance(given, NUMBER) and abs(given) <= LARGEST_STEP else step
        for name, value in (flatten(point) if dict in map(type, point.values()) else point).items():
            # A step that MLflow cannot hold becomes a metric, which a chart can take as its axis.
            if isinstance(value, NUMBER) and (name != "step" or value != step):
                logged[name].append((step, number, value))
    ended = attempt.ended or ((attempt.folder / CURVE_FILE).stat().st_mtime if curve else attempt.started)
    marks = [[0, attempt.started], *attempt.time_marks, [len(curve), ended]]

    def time_of(number: float) -> float:
        place = min(bisect.bisect_left(marks, number, key=lambda mark: mark[0]), len(marks) - 1)
        (before, early), (after, late) = marks[place - 1], marks[place]
        return min(early + (late - early) * (number - before) / (after - before), ended - 0.002)

    series = {}
    for name, values in logged.items():
        # A power of two, so that the points sent during a run include those that are kept at its end.
        stride = 1 << ((len(values) - 1) // MOST_CURVE_POINTS).bit_length()
        series[name] = [(step, time_of(number), value) for step, number, value in [*values[:-1:stride], values[-1]]]
    usage = {"seed": attempt.unit.seed, "wall_seconds": attempt.wall_seconds, "peak_memory_mb": attempt.peak_memory_mb}
    for name, value in ({key: used for key, used in usage.items() if used is not None} | attempt.metrics).items():
        # MLflow's tables show the value with the highest step, and of those the latest.
        step = max((point[0] for point in series.setdefault(name, [])), default=0)
        if [point[2] for point in series[name] if point[0] == step] != [value]:
            series[name].append((step, ended, value))
    return series, max(map(len, logged.values()), default=0)
