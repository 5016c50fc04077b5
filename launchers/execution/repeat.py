"""Runs stored attempts again, in a batch that counts for nothing, and says what came of it."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from replab.launchers.evidence.batch import Attempt
from replab.launchers.evidence.plan import Plan
from replab.launchers.evidence.store import StudyFolder
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.execution.hardware import require_devices
from replab.launchers.execution.local.pool import Pool
from replab.launchers.execution.progress import Progress
from replab.launchers.model.config import Config, map_text
from replab.launchers.model.errors import EvidenceError, require
from replab.launchers.model.source import Source
from replab.launchers.model.units import Cell
from replab.launchers.planning.study import load_study
from replab.launchers.provenance import environment, machine
from replab.launchers.provenance.data import NAMES_IN, DataFiles, split, texts_in
from replab.launchers.provenance.recorder import stored_in
from replab.launchers.provenance.tree import Tree, digests
from replab.launchers.provenance.versions import other_metrics
from replab.launchers.terminal import warn

MOST_METRICS_NAMED = 3


def repeat(folder: StudyFolder, plan: Plan, stored: Sequence[Attempt]) -> list[Attempt]:
    """`plan` has the units of those attempts, and says where their code is."""
    plan = replace(plan, backend={"name": "local"}, repeats={attempt.unit.id: attempt.id for attempt in stored})
    require_devices(plan.cells)
    with (
        BatchWriter.create(folder.raw, plan, environment.detect(plan.source)) as writer,
        Progress(plan.units) as progress,
    ):
        Pool(writer, progress).run()
    by_unit = {attempt.unit.id: attempt for attempt in writer.batch.attempts.values()}
    return [by_unit[attempt.unit.id] for attempt in stored]


def put_on_record(folder: StudyFolder, plan: Plan) -> None:
    """Stores a decision as a batch with no units, so that it is sealed, listed and copied like any other."""
    plan = replace(plan, backend={"name": "local"})
    with BatchWriter.create(folder.raw, plan, environment.detect(plan.source)) as writer:
        writer.seal()


def outcome(stored: Attempt, again: Attempt) -> str:
    different = "; ".join(other_metrics(stored, again)[:MOST_METRICS_NAMED])
    kinds = "; ".join(machine.differences(stored.machine, again.machine))
    if not kinds:
        return f"different ({different})" if different else "equal"
    if not different:
        return f"equal, on another kind of machine ({kinds})"
    return f"different on another kind of machine ({kinds}), whose rounding alone may explain it ({different})"


def run_again(attempt: Attempt, data: Mapping[str, Path] | None = None) -> Attempt:
    """Repeats an attempt from its stored config and code.

    `data` says where the attempt's data lies now: for each of `data_places`, the file or folder. Without it, the data
    is read where the attempt read it.
    """
    stored, unit = attempt.batch.plan, attempt.unit
    folder = StudyFolder.holding(attempt.batch.folder.absolute())
    if not stored.source:
        warn("this attempt did not store its code, so the installed study runs in its place")
    source = stored.source or load_study(stored.study).source()
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        if data is not None or Tree.of(source).changed(attempt.code):
            home, directory = _lay_out_folders(source, [*attempt.code, *data_places(attempt)], Path(scratch).resolve())
            _lay_out_code(attempt, source, home, Path(scratch).resolve())
            places = data_places(attempt) if data is None else data
            resources = _lay_out_data(places, unit.cell.resources, home, Path(scratch).resolve())
            source = replace(source, path=[str(home), str(directory), *source.path])
            if data is not None:
                stack.enter_context(contextlib.chdir(directory))
                unit = replace(unit, cell=_with_resources(unit.cell, resources))
        plan = Plan(stored.study, f"replab rerun {attempt.id}", [unit], time_limit=stored.time_limit)
        plan = replace(plan, source=source, threads=stored.threads, about=stored.about, verbose=stored.verbose)
        return repeat(folder, plan, [attempt])[0]


def data_files(attempt: Attempt) -> DataFiles:
    """The attempt's data as it was launched. It tells where each name lies, and which version is there now."""
    plan, runs = attempt.batch.plan, StudyFolder.holding(attempt.batch.folder).runs
    assert plan.source
    return DataFiles(plan.source, plan.about, runs, attempt.unit.cell.resources).declaring(attempt.declared)


def data_places(attempt: Attempt) -> dict[str, Path]:
    """Each file of the attempt's data, and each folder that has one hash for all its files, with its path."""
    places: dict[str, Path] = {}
    files = data_files(attempt) if attempt.data else None
    for name in attempt.data:
        kind, place = split(name)
        if files and kind != NAMES_IN and not name.startswith("<"):
            paths = files.members(name) if kind and not place.endswith("/") else []
            places |= {files.name_of(path): Path(path) for path in paths} or {place: Path(files.path_of(place))}
    return places


def _lay_out_folders(source: Source, names: Iterable[str], scratch: Path) -> tuple[Path, Path]:
    """The script's folder and the working directory, placed as in the launch. `_` is a folder of unknown name."""
    way = Path(source.script).parts[: -len(Path(source.file).parts)]
    down = [part for part in way if part not in ("..", "/")]
    top = scratch.joinpath(*["_"] * (max((name.count("../") for name in names), default=0) - len(down)))
    home, directory = top.joinpath(*down), top.joinpath(*["_"] * way.count(".."))
    for folder in (home, directory):
        folder.mkdir(parents=True, exist_ok=True)
    (top / ".project-root").touch()  # Many scripts find their project by this file, which none of them opens.
    return home, directory


def _lay_out_code(attempt: Attempt, source: Source, home: Path, scratch: Path) -> None:
    for package in source.packages:
        if present := Tree.of(source).find(f"{package}/__init__.py"):  # For the files in it that are not code.
            shutil.copytree(present.parent, home / package, ignore=shutil.ignore_patterns("__pycache__"))
    for name in attempt.code:
        target = _below(home, name, scratch)
        shutil.copyfile(stored_file(attempt, name), target)
        target.chmod(0o755)  # It may be a script that the unit runs.


def _lay_out_data(places: Mapping[str, Path], resources: Config, home: Path, scratch: Path) -> dict[str, str]:
    """Links to the data, beside the code. Returns, for each path of an ignored key, the one that takes its place."""
    for name, path in places.items():
        if not name.startswith("/") and path.exists() and not (target := _below(home, name, scratch)).exists():
            target.symlink_to(path.absolute())
    keyed = {text: home / f"${{{key}}}" for key, text in texts_in(resources)}
    return {text: str(path.rename(home / f"data-{n}")) for n, (text, path) in enumerate(keyed.items()) if path.exists()}


def _with_resources(cell: Cell, paths: Mapping[str, str]) -> Cell:
    def moved(value: Any) -> Any:
        return map_text(value, lambda text: paths.get(text, text))

    return replace(cell, resources=moved(cell.resources), exact=moved(cell.exact))


def _below(home: Path, name: str, scratch: Path) -> Path:
    target = Path(os.path.normpath(home / name))
    require(target.parent.resolve().is_relative_to(scratch), f"the stored file {name} would leave its folder")
    target.parent.mkdir(parents=True, exist_ok=True)
    return target


def stored_file(attempt: Attempt, name: str) -> Path:
    path = stored_in(attempt.batch.folder.parent).get(attempt.code[name]["sha256"])
    if not path or digests(path.read_bytes(), name)["fingerprint"] != attempt.code[name]["fingerprint"]:
        raise EvidenceError(f"the stored {name} was changed or removed, or is in a batch that is not here")
    return path
