"""Finds a stored attempt's code and data again, and lays them out in a folder of their own."""

import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from replab.launchers.evidence.batch import Attempt
from replab.launchers.evidence.store import StudyFolder
from replab.launchers.model.config import Config, map_text
from replab.launchers.model.errors import EvidenceError, require
from replab.launchers.model.source import Source
from replab.launchers.model.units import Cell
from replab.launchers.provenance.data import NAMES_IN, DataFiles, split, texts_in
from replab.launchers.provenance.recorder import stored_in
from replab.launchers.provenance.tree import Tree, digests


class Copy(NamedTuple):
    source: Source
    #: The working directory that stands for the launch's.
    directory: Path
    #: The attempt's cell, with the paths of its ignored keys leading into the copy.
    cell: Cell


def lay_out(attempt: Attempt, source: Source, data: Mapping[str, Path], scratch: Path) -> Copy:
    written = stand_ins_for_written(attempt)
    home, directory = _lay_out_folders(source, [*attempt.code, *data_places(attempt), *written], scratch)
    _lay_out_code(attempt, source, home, scratch)
    cell = _with_resources(attempt.unit.cell, _lay_out_data(data, attempt.unit.cell.resources, home, scratch))
    for folder in ((home / name).resolve().parent for name in written):
        if folder.is_relative_to(scratch):  # Or else it lies in a folder of data, which is only linked.
            folder.mkdir(parents=True, exist_ok=True)
    # No search path leads to a package from `pip install -e`: a finder does, and it knows only the original.
    packages = {Path(name).parent for name in attempt.code if name.startswith("../") and name.endswith("/__init__.py")}
    holders = sorted(os.path.normpath(home / top.parent) for top in packages if top.parent not in packages)
    return Copy(replace(source, path=[str(home), str(directory), *holders, *source.path]), directory, cell)


def as_moved(source: Source, folder: StudyFolder) -> Source:
    """If the project has moved since the launch, its script is looked for beside the outputs, and then from here."""
    if not (source.script and source.path) or Path(source.path[0], source.file).exists():
        return source
    scripts = (Path(os.path.normpath(top / source.script)) for top in (folder.output_dir.absolute().parent, Path.cwd()))
    if not (script := next(filter(Path.is_file, scripts), None)):
        return source
    home = script.parents[len(Path(source.file).parts) - 1]
    gone = [entry for entry in source.path if entry == source.path[0] or not Path(entry).exists()]
    moved = {entry: os.path.normpath(home / os.path.relpath(entry, source.path[0])) for entry in gone}
    path, behind = ([moved.get(entry, entry) for entry in entries] for entries in (source.path, source.behind))
    return replace(source, path=path, behind=behind)


def data_files(attempt: Attempt, name: str = "") -> DataFiles:
    """The attempt's data as it was launched. It tells where each name lies, and which version is there now.

    If the data of that `name` is gone from there, it is the data in the place that the project has moved to.
    """
    plan, folder = attempt.batch.plan, StudyFolder.holding(attempt.batch.folder)
    assert plan.source
    then, now = (
        DataFiles(source, plan.about, folder.runs, attempt.unit.cell.resources).declaring(attempt.declared)
        for source in (plan.source, as_moved(plan.source, folder))
    )
    return now if name and now.home != then.home and not any(map(os.path.exists, then.members(name))) else then


def data_places(attempt: Attempt) -> dict[str, Path]:
    """Each file of the attempt's data, and each folder that has one hash for all its files, with its path."""
    places: dict[str, Path] = {}
    for name in attempt.data:
        kind, place = split(name)
        if kind != NAMES_IN and not name.startswith("<"):
            files = data_files(attempt, name)
            paths = files.members(name) if kind and not place.endswith("/") else []
            places |= {files.name_of(path): Path(path) for path in paths} or {place: Path(files.path_of(place))}
    return places


def stand_ins_for_written(attempt: Attempt) -> list[str]:
    """A made-up file's name in each folder of the project that units wrote into, and did not make themselves."""
    if not attempt.batch.plan.source:
        return []
    files = data_files(attempt)
    written = {os.path.normpath(path) for path in files.written}
    folders = [folder for folder in {*map(os.path.dirname, written)} - written if not files.is_foreign(f"{folder}/")]
    return sorted(f"{name}/_" for name in map(files.name_of, folders) if not name.startswith(("/", "$")))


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

    return replace(cell, resources=moved(cell.resources)).delivering(exact=moved(cell.delivery.exact))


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
