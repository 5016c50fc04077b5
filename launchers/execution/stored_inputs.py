"""Finds a stored attempt's project, code and data again, also where the project has moved since."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.model.errors import EvidenceError
from replab.launchers.model.source import Source
from replab.launchers.provenance.data import VARIABLE, DataFiles, split
from replab.launchers.provenance.stored_code import stored_in
from replab.launchers.provenance.tree import digests


def folder_of(attempt: Attempt) -> StudyFolder:
    return StudyFolder.holding(attempt.batch.folder.absolute())


def stored_file(attempt: Attempt, name: str) -> Path:
    path = stored_in(attempt.batch.folder.parent).get(attempt.code[name]["sha256"])
    if not path or digests(path.read_bytes(), name)["fingerprint"] != attempt.code[name]["fingerprint"]:
        raise EvidenceError(f"the stored {name} was changed or removed, or is in a batch that is not here")
    return path


def as_moved(source: Source, folder: StudyFolder) -> Source:
    """If the project has moved since the launch, its script is looked for beside the outputs, and then from here."""
    if not (source.script and source.path) or Path(source.path[0], source.file).exists():
        return source
    scripts = (Path(os.path.normpath(top / source.script)) for top in (folder.output_dir.parent, Path.cwd()))
    script = next(filter(Path.is_file, scripts), None)
    if script is None:
        return source
    home = script.parents[len(Path(source.file).parts) - 1]
    gone = [entry for entry in source.path if entry == source.path[0] or not Path(entry).exists()]
    moved = {entry: os.path.normpath(home / os.path.relpath(entry, source.path[0])) for entry in gone}
    path = [moved.get(entry, entry) for entry in source.path]
    return replace(source, path=path, behind=[moved.get(entry, entry) for entry in source.behind])


def way_to_script(source: Source) -> tuple[str, ...]:
    """From the launch's working directory to the script's folder."""
    return Path(source.script).parts[: -len(Path(source.file).parts) or None]


def launch_directory(source: Source) -> Path:
    """The working directory that a study was launched from. Where the script's path does not tell, the present one."""
    way = way_to_script(source)
    if not source.script or ".." in way:
        return Path.cwd()
    return Path(os.path.normpath(Path(source.path[0], *[".."] * len(way))))


def data_files(attempt: Attempt, name: str = "") -> DataFiles:
    """The attempt's data as it was launched. It tells where each name lies, and which version is there now.

    If the data of that `name` is gone from there, it is the data in the place that the project has moved to.
    """
    source = attempt.batch.plan.source
    assert source
    then = files_of(attempt)
    moved = as_moved(source, folder_of(attempt))
    if moved is source or (name and any(map(os.path.exists, then.members(name)))):
        return then
    return files_of(attempt, moved)


def files_of(attempt: Attempt, source: Source | None = None) -> DataFiles:
    """As seen from that source's project. The default is the one that it was launched with."""
    source = source or attempt.batch.plan.source
    assert source
    about, resources = attempt.batch.plan.about, attempt.unit.cell.resources
    files = DataFiles(source, about, folder_of(attempt).runs, resources, str(launch_directory(source)))
    return files.declaring(attempt.declared)


def variables_of(attempt: Attempt) -> dict[str, str]:
    """The environment variables that it read, each with its value where that is on record."""
    return {split(name)[1]: version for name, version in attempt.data.items() if split(name)[0] == VARIABLE}


def distinct_inputs(attempts: Iterable[Attempt]) -> list[Attempt]:
    """One attempt for each cell and each set of data, among those whose source is on record."""
    return list({(a.data_id, a.wrote_id, a.unit.cell.id): a for a in attempts if a.batch.plan.source}.values())
