"""What a worker is told about its attempt."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from replab.launchers.evidence.files import scratch_of
from replab.launchers.evidence.run import Run, UpstreamResult
from replab.launchers.model.config import Config, Json, map_text
from replab.launchers.model.errors import ReplabError
from replab.launchers.model.secrets import revealed
from replab.launchers.model.units import Unit, Upstream
from replab.launchers.provenance import recorder, watching

#: It names the task's file, in a unit's process and in any that the unit starts.
TASK_VARIABLE = "REPLAB_TASK"
#: That of the unit which this process works on.
_current: Run | None = None


@dataclass(frozen=True)
class Given:
    """All that a unit's `Run` is made of, as JSON holds it."""

    config: Any
    resources: Config
    seed: int
    folder: str
    device: str
    overrides: list[str]
    number: int
    secrets: list[str]
    upstream: dict[str, Upstream]
    output_dir: str
    resumes: str | None = None

    @classmethod
    def to(cls, unit: Unit, folder: Path, output_dir: Path, resumes: Path | None = None) -> Self:
        cell = unit.cell
        return cls(
            cell.delivered,
            cell.resources,
            unit.seed,
            str(folder),
            cell.computes_on,
            list(unit.overrides),
            unit.number,
            # Hydra fills in an application's placeholders, and so keeps the secrets out of the configs that it saves.
            [] if cell.delivery.application_device else cell.delivery.secrets,
            dict(unit.upstream),
            str(output_dir),
            str(resumes) if resumes else None,
        )

    def as_run(self) -> Run:
        reveal = partial(revealed, secrets={name: os.environ[name] for name in self.secrets if name in os.environ})
        upstream = {
            name: UpstreamResult(Path(self.output_dir, result["folder"]), result["metrics"])
            for name, result in self.upstream.items()
        }
        return Run(
            map_text(self.config, reveal),
            self.seed,
            Path(self.folder),
            map_text(self.resources, reveal),
            device=self.device,
            resumes=Path(self.resumes) if self.resumes else None,
            upstream=upstream,
            overrides=self.overrides,
            number=self.number,
            note_input=watching.note_input,
            origin=recorder.checkpoint_origin,
        )


@dataclass(frozen=True)
class Task:
    study: str
    given: Given
    #: The cell's identity. The files that it names are the unit's data.
    settings: Config
    is_application: bool
    #: The arguments of `worker.start_recording`.
    recording: Json
    verbose: bool | str | list[str]
    watch: str

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(vars(self) | {"given": vars(self.given)}))

    @classmethod
    def read(cls, path: str) -> Self:
        fields = json.loads(Path(path).read_bytes())
        return cls(**fields | {"given": Given(**fields["given"])})


def task_file_of(folder: Path) -> Path:
    """Of the attempt with this folder."""
    return scratch_of(folder.absolute().parents[1]) / f"{folder.name}.task"


def signals_file(task_file: str | Path) -> Path:
    """Where Python notes each signal that the unit's own handlers get, as one byte."""
    return Path(task_file).with_suffix(".signals")


def report_file(task_file: str | Path) -> Path:
    """Where the worker says what varies between two runs of a unit. The launcher puts that on record."""
    return Path(task_file).with_suffix(".report")


def clock_file(task_file: str | Path) -> Path:
    """Where the worker notes when its script had loaded. A unit's time counts from then."""
    return Path(task_file).with_suffix(".clock")


def set_variables(variables: Mapping[str, str | None]) -> None:
    """None removes a variable."""
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def inherited_task() -> Task | None:
    """In a process that a unit has started, such as another rank of distributed training: that unit's task."""
    path = os.environ.get(TASK_VARIABLE, "")
    return Task.read(path) if _current is None and Path(path).is_file() else None


def set_current_run(run: Run | None) -> None:
    global _current
    _current = run


def current_run() -> Run:
    """The `Run` of the unit that this process is working on."""
    if task := inherited_task():
        set_current_run(task.given.as_run())
    if _current is None:
        raise ReplabError("replab.current_run() works inside a unit: launch with -m hydra/launcher=replab")
    return _current
