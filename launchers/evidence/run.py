"""What a unit is given inside its own process."""

import csv
import json
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from replab.launchers.evidence import checkpoints
from replab.launchers.evidence.examples import append_examples
from replab.launchers.evidence.files import CURVE_FILE
from replab.launchers.model.config import Config
from replab.launchers.model.errors import ReplabError

MOST_TIME_MARKS = 64
MOST_POINTS = 10_000_000


def plain(value: Any) -> Any:
    """For JSON: an array or a tensor becomes a list, or a number if it has one element. Anything else becomes text."""
    if hasattr(value, "tolist"):
        items = inner = value.tolist()
        while isinstance(inner, list) and len(inner) == 1:
            inner = inner[0]
        return items if isinstance(inner, list) else inner
    return float(value) if hasattr(value, "__float__") and not isinstance(value, complex) else str(value)


def to_json(value: Any) -> str:
    return json.dumps(_with_text_keys(value), default=plain)


def _with_text_keys(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _with_text_keys(item) for key, item in value.items()}
    return [_with_text_keys(item) for item in value] if isinstance(value, list | tuple) else value


_encode = json.JSONEncoder(separators=(",", ":"), default=plain).encode


def _curve_line(point: Mapping[str, Any]) -> str:
    try:
        return _encode(point) + "\n"
    except TypeError:  # It has keys or mappings that JSON does not know.
        return _encode(_with_text_keys(point)) + "\n"


@dataclass(frozen=True)
class UpstreamResult:
    """The result of a unit that another one `needs`."""

    folder: Path
    metrics: dict[str, float]


@dataclass
class Run:
    """A unit's seed and folder, and its ways to log and to save checkpoints."""

    config: Config
    seed: int
    #: Files left here are sealed with the attempt.
    folder: Path
    resources: Config = field(default_factory=dict)
    #: What the unit found at run time and wants on record, such as its device.
    facts: dict[str, str] = field(default_factory=dict)
    #: `cpu`, `cuda` or `mps`. A unit on `cuda` sees only the GPUs that it was given.
    device: str = "cpu"
    #: The folder of the attempt whose checkpoint this one goes on from.
    resumes: Path | None = None
    #: Some of the curve's points, by their number, with the time at which each was logged.
    time_marks: list[tuple[int, float]] = field(default_factory=list)
    points: int = 0
    #: The results that the study's `needs` named.
    upstream: dict[str, UpstreamResult] = field(default_factory=dict)
    #: The overrides of a single run of this unit, and its number in its sweep.
    overrides: Sequence[str] = ()
    number: int = 0

    #: Takes note of an input, and says what the unit has depended on so far.
    note_input: Callable[[str | os.PathLike[str]], object] = field(default=os.fspath, repr=False)
    origin: Callable[[], checkpoints.Header] = field(default=checkpoints.Header, repr=False)
    #: Starts the unit's clock, once its script has loaded.
    begin: Callable[[], object] = field(default=dict, repr=False)

    def log(self, /, step: int, **metrics: Any) -> None:
        """Add a point to the learning curve. It moves the progress bar and reaches MLflow during the run."""
        self.log_points([{"step": step, **metrics}])

    def log_points(self, points: Iterable[Mapping[str, Any]]) -> None:
        lines = list(map(_curve_line, points))
        self.points += len(lines)
        if self.points > MOST_POINTS:
            raise ReplabError(f"a curve is limited to {MOST_POINTS:,} points: log less often")
        unwritten = "".join(lines).encode()
        while unwritten:  # Without a buffer, so that a kill loses no point.
            unwritten = unwritten[os.write(_curve_file(str(self.folder)), unwritten) :]
        marks = self.time_marks
        if len(marks) > 1 and marks[-1][0] - marks[-2][0] < self.points / MOST_TIME_MARKS * 4:
            marks.pop()
        marks.append((self.points, time.time()))

    def log_examples(self, /, example: Any, cluster: Any = None, **scores: Any) -> None:
        """Store a row for each example. Each column's mean is a metric, whose tests count seeds and examples.

        Each argument is a sequence or a single value. Examples of one `cluster` are not taken as independent.
        """
        append_examples(self.folder, {"example": example, "cluster": cluster, **scores})

    def input(self, path: str | os.PathLike[str]) -> Path:
        """Count a file or a folder as this unit's data, where replab cannot see it being read. Returns the path."""
        self.note_input(path)
        return Path(path)

    def write_csv(self, name: str, columns: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
        with (self.folder / name).open("x", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(columns)
            writer.writerows(rows)

    def save_checkpoint(self, content: bytes) -> None:
        """Keep what the next attempt needs to go on from here. It replaces the last one, and success deletes it."""
        checkpoints.save(self.folder, content, self.origin())

    @cached_property
    def checkpoint(self) -> bytes | None:
        """What an earlier attempt at this unit saved last, under the same code. The curve goes on from there too."""
        return checkpoints.content(self.resumes) or None if self.resumes else None


@cache
def _curve_file(folder: str) -> int:
    """It stays open. It is no attribute of `Run`, which a unit may send to another process."""
    return os.open(Path(folder, CURVE_FILE), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
