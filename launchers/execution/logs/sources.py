"""The log files of one attempt: those in its folder, and what it added to others."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from replab.launchers.evidence.files import files_under
from replab.launchers.execution.logs.files import COPIES_FOLDER, MLFLOW_FILE, is_log, kind_of_log
from replab.launchers.terminal import warn


@dataclass(frozen=True)
class LogFile:
    #: The path below the attempt's folder that it has, or that its copy gets.
    name: str
    path: Path
    #: How many bytes were there before the unit wrote to it.
    start: int = 0
    #: Whether the unit is still running, so that a last line may be half written.
    growing: bool = False

    @property
    def folder(self) -> str:
        return self.name.rpartition("/")[0]

    def header(self) -> bytes:
        """A table's first line, if it lies before the unit's own part."""
        if not self.start or kind_of_log(self.name) != "table":
            return b""
        with self.path.open("rb") as file:
            return file.readline(self.start)

    def text(self) -> str:
        with self.path.open("rb") as file:
            file.seek(self.start)
            added = file.read()
        if self.growing:
            added = added[: max(added.rfind(b"\n"), added.rfind(b"\r")) + 1]
        return (self.header() + added).decode("utf-8-sig", errors="replace")

    def warn_of_damage(self, cause: object) -> None:
        if not self.growing:
            warn(f"{self.path} could not be read to its end, so some logged values are left out: {cause}")

    def copy_into(self, folder: Path) -> None:
        copy = folder / self.name
        copy.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("rb") as source, copy.open("wb") as target:
            target.write(self.header())
            source.seek(self.start)
            shutil.copyfileobj(source, target)


def logs_inside(folder: Path, growing: bool = False) -> list[LogFile]:
    """A link is left out: it shows a log a second time, or one that the unit did not write."""
    names = [name for name in files_under(folder) if is_log(name) and not (folder / name).is_symlink()]
    return [LogFile(name, folder / name, 0, growing) for name in names]


def logs_outside(folder: Path, written: Mapping[str, int], growing: bool = False) -> list[LogFile]:
    """`written` has each file that the unit wrote, by its absolute path, with the bytes that were there before."""
    inside = folder.resolve()
    starts = {}
    for name, start in written.items():
        path = Path(name)
        if is_log(name) and path.is_file() and not path.is_symlink() and not path.resolve().is_relative_to(inside):
            starts[path] = start
    starts = {path: start for path, start in starts.items() if path.stat().st_size > start}
    if not starts:
        return []
    root = os.path.commonpath([_root_of(path) for path in starts])
    return [LogFile(f"{COPIES_FOLDER}/{path.relative_to(root)}", path, starts[path], growing) for path in starts]


def _root_of(path: Path) -> str:
    """The deepest folder that a copy's name can do without."""
    match = MLFLOW_FILE.fullmatch(str(path))
    return match["store"] if match else str(path.parent)


def in_natural_order(files: Iterable[LogFile]) -> list[LogFile]:
    """So that Lightning's `version_10` follows `version_9`."""
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(20), file.name))
