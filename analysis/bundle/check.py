"""Checks a bundle's hashes, and derives its tables and verdicts again from its raw rows."""

import contextlib
import io
import re
import tempfile
import zipfile
import zlib
from pathlib import Path

import pandas as pd

from replab.analysis.bundle.data import tally
from replab.analysis.bundle.differences import CLAIMS, Difference, differences
from replab.analysis.bundle.pack import INDEX, LIMITS, MOST_BYTES, MOST_FILES
from replab.analysis.bundle.rerun import rerun
from replab.analysis.report.publish import publish
from replab.launchers.evidence.files import read_manifest
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.formats import FORMAT
from replab.launchers.evidence.store import Evidence
from replab.launchers.evidence.verify import compare_files, problems
from replab.launchers.model.config import Json
from replab.launchers.model.errors import EvidenceError, InputError, require
from replab.launchers.planning.study import installed_for
from replab.launchers.provenance.installation import distribution
from replab.launchers.terminal import say


def check(bundle: Path, reruns: int, data: Path | None = None) -> int:
    """Prints what it finds, and returns the exit code."""
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "bundle").resolve()
        _unpack(bundle, root)
        index = read_manifest(root / INDEX) or {}
        found = list(compare_files(root, index["files"], INDEX)) if index else [f"changed: {INDEX}"]
        # The bundle's own study comes last, after those that it builds on.
        for folder in sorted(StudyFolder.all_in(root), key=lambda folder: folder.study == index.get("study")):
            evidence = _check_study(folder, Path(scratch, f"{folder.study}-as-claimed"), index, found)
        for problem in dict.fromkeys(found):
            say(problem.replace(f"{root}/", ""), style="red")
        if inputs := index.get("inputs", []):
            say(tally(inputs))
        tables, left_out = len(list(root.glob("*/runs/tables/*.csv"))), len(index.get("left_out", ()))
        say(f"{folder.study}: {tables} tables derived again, {left_out} files left out, {len(set(found))} problems")
        if found:
            if reruns:
                say("Nothing is repeated from a bundle that has problems.")
            return 1
        return int(rerun(evidence, reruns, inputs, data)) if reruns else 0


def _check_study(folder: StudyFolder, claimed: Path, index: Json, found: list[str]) -> Evidence:
    """Adds its problems to `found`. The bundle's tables are moved to `claimed`, and derived again in their place."""
    evidence = Evidence(folder)
    found += problems(folder, evidence)
    folder.tables.mkdir(exist_ok=True)
    folder.tables.rename(claimed)
    folder.report.unlink(missing_ok=True)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            evidence = publish(folder, installed_for(evidence), report=False)
    except EvidenceError as error:
        found.append(f"the tables cannot be derived: {error}")
    if evidence.lock and not evidence.lock.intact:
        if index.get("lock_redacted"):
            say("The lock held something private, which was redacted, so its hashes cannot be checked.")
        else:
            found.append("changed: the lock no longer matches its hashes")
    different = list(differences(claimed, folder.tables))
    # In a bundle that has been changed, nothing passes for a correction.
    if not found and _is_of_an_earlier_release(index, evidence) and all(one.may_be_corrected for one in different):
        _say_corrections(different)
    else:
        found += [difference.text for difference in different]
    _summarise(evidence, claimed)
    return evidence


def _is_of_an_earlier_release(index: Json, evidence: Evidence) -> bool:
    """A bundle that names no release is older than this rule, unless it holds what only this one can have written."""
    if "release" in index:
        return _numbers(index["release"]) < _numbers(distribution().version)
    return FORMAT not in (index["format"], *(batch.plan.format for batch in evidence.all_batches))


def _numbers(release: str) -> list[int]:
    return list(map(int, re.findall(r"\d+", release)[:3]))


def _say_corrections(corrections: list[Difference]) -> None:
    for correction in corrections:
        say(f"corrected: {correction.text}", style="yellow")
    if corrections:
        say("An earlier release made this bundle. Its values cannot be derived today, so rely on the corrected ones.")


def _unpack(bundle: Path, root: Path) -> None:
    require(bundle.is_file(), f"there is no file {bundle}")
    require(bundle.stat().st_size <= MOST_BYTES, LIMITS)
    try:
        with zipfile.ZipFile(bundle) as archive:
            entries, names = archive.infolist(), archive.namelist()
            for name in names:
                require(not re.search(r"^/|^\w:|\\|(^|/)\.\.(/|$)", name), f"{bundle}: {name} would leave its folder")
            # zipfile never reads more of an entry than the size that it states.
            require(len(entries) <= MOST_FILES and sum(entry.file_size for entry in entries) <= MOST_BYTES, LIMITS)
            require(len(set(names)) == len(names), f"{bundle} holds two files of one name")
            require(INDEX in names, f"{bundle} is no bundle of replab's: it lacks {INDEX}")
            archive.extractall(root)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{bundle} is not a readable zip: {error}") from error


def _summarise(evidence: Evidence, claimed: Path) -> None:
    tables = evidence.folder.tables
    derived = sorted(path.name for path in tables.glob("*.csv"))
    if CLAIMS in derived:
        for row in pd.read_csv(tables / CLAIMS, dtype=str, keep_default_na=False).itertuples():
            say(f"{row.claim}: {row.verdict}")
    if evidence.lock:
        say(f"The lock's first entry is {evidence.lock.hashes[0]}: compare it with the one that was registered.")
    for loss in evidence.losses:
        say(f"The evidence is not whole: {loss}", style="yellow")
    if others := sorted({path.name for path in claimed.glob("*.csv")} - set(derived)):
        say(f"Checked by hash alone, since only the study's own code makes them: {', '.join(others)}")
