"""What a unit is given inside its own process."""

import csv
import json
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from replab.launchers.evidence import checkpoints
from replab.launchers.evidence.files import CURVE_FILE
from replab.launchers.model.config import Config
from replab.launchers.model.errors import ReplabError

MOST_TIME_MARKS = 64


def plain(value: Any) -> Any:
    """For JSON: arrays and tensors become numbers or lists, and anything else its text."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return float(value) if hasattr(value, "__float__") and not isinstance(value, complex) else str(value)


def to_json(value: Any, separators: tuple[str, str] | None = None) -> str:
    return json.dumps(_with_text_keys(value), default=plain, separators=separators)


def _with_text_keys(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _with_text_keys(item) for key, item in value.items()}
    return [_with_text_keys(item) for item in value] if isinstance(value, list | tuple) else value


@dataclass
class Run:
    config: Config
    seed: int
    #: Files left here are sealed with the attempt.
    folder: Path
    resources: Config = field(default_factory=dict)
    #: What the unit found at run time and wants on record, such as its device.
    facts: dict[str, str] = field(default_factory=dict)
    #: `cpu`, `cuda` or `mps`. A unit on `cuda` sees one GPU.
    device: str = "cpu"
    #: The folder of the attempt whose checkpoint this one goes on from.
    resumes: Path | None = None
    #: Some of the curve's points, by their number, with the time at which each was logged.
    time_marks: list[tuple[int, float]] = field(default_factory=list)
    points: int = 0
    #: Says what the unit has depended on so far, which a checkpoint keeps.
    origin: Callable[[], Config] = dict

    current: ClassVar["Run | None"] = None

    def log(self, /, step: int, **metrics: Any) -> None:
        """Add a point to the learning curve. It moves the progress bar and reaches MLflow during the run."""
        self.log_points([{"step": step, **metrics}])

    def log_points(self, points: Iterable[Mapping[str, Any]]) -> None:
        lines = [to_json(point, (",", ":")) + "\n" for point in points]
        with (self.folder / CURVE_FILE).open("a", encoding="utf-8") as file:
            file.writelines(lines)
        self.points += len(lines)
        marks = self.time_marks
        if len(marks) > 1 and marks[-1][0] - marks[-2][0] < self.points / MOST_TIME_MARKS * 4:
            marks.pop()
        marks.append((self.points, round(time.time(), 4)))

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
        return checkpoints.content(self.resumes) if self.resumes else None


def current_run() -> Run:
    """The `Run` of the unit that this process is working on."""
    if Run.current is None:
        raise ReplabError("replab.current_run() works inside a unit: launch with -m hydra/launcher=replab")
    return Run.current
