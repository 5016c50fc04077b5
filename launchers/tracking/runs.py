"""What a run holds, in the names and values that MLflow accepts."""

import math
import posixpath
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from replab.launchers.model.config import fingerprint, map_text
from replab.launchers.model.errors import harmless

LONGEST_KEY, LONGEST_VALUE = 250, 5000
EXPERIMENT_KIND = ("mlflow.experimentKind", "custom_model_development")
DESCRIPTION = "mlflow.note.content"
#: The tags that say how far a stored run is up to date.
TAGS_READ = (
    *("attempt_id", "study", "cell", "counted", "outcome", "discarded", DESCRIPTION),
    *("sweep", "view", "units_hash", "description_hash", "figures"),
)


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
