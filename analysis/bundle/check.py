"""Checks a bundle's hashes, and derives its tables and verdicts again from its raw rows."""

import contextlib
import io
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from replab.analysis.bundle.data import tally
from replab.analysis.bundle.pack import INDEX, LIMITS, MOST_BYTES, MOST_FILES
from replab.analysis.bundle.rerun import rerun
from replab.analysis.report.publish import publish
from replab.launchers.evidence.files import read_manifest, sha256_of
from replab.launchers.evidence.store import Evidence, StudyFolder
from replab.launchers.evidence.verify import compare_files, problems
from replab.launchers.model.config import Json
from replab.launchers.model.errors import EvidenceError, InputError, require
from replab.launchers.planning.study import installed_for
from replab.launchers.terminal import say

#: Another release may word these differently.
PROSE = {
    "reason",
    "assumptions",
    "deviations",
    "code",
    "notes",
    "amendments",
    "gaps",
    "cell",
    "treated",
    "machine_kind",
}


def check(bundle: Path, reruns: int, data: Path | None = None) -> int:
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
        if found and reruns:
            say("Nothing is repeated from a bundle that has problems.")
        return int(bool(found) or bool(reruns and rerun(evidence, reruns, inputs, data)))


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
        found += _differences(claimed, folder.tables)
    except EvidenceError as error:
        found.append(f"the tables cannot be derived: {error}")
    if evidence.lock and not evidence.lock.intact:
        if index.get("lock_redacted"):
            say("The lock held a local path or name, which was redacted, so its hashes cannot be checked.")
        else:
            found.append("changed: the lock no longer matches its hashes")
    _summarise(evidence, claimed)
    return evidence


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


def _differences(claimed: Path, derived: Path) -> Iterator[str]:
    for path in sorted(derived.glob("*.csv")):
        if not (theirs := claimed / path.name).exists() or sha256_of(theirs) == sha256_of(path):
            continue
        try:
            old, new = (pd.read_csv(file, dtype=str, keep_default_na=False) for file in (theirs, path))
        except ValueError:
            yield f"{path.name} is not a readable table"
            continue
        if path.name == "claims.csv" and {"claim", "verdict"} <= set(old):
            said, got = (dict(zip(table["claim"], table["verdict"], strict=True)) for table in (old, new))
            for name in (name for name in said | got if said.get(name) != got.get(name)):
                stated, found = (verdicts.get(name, "absent") for verdicts in (said, got))
                yield f"verdict changed: {name} is {stated} in the bundle, and {found} by its rows"
        if len(old) != len(new):
            yield f"{path.name} has {len(old)} rows, and the raw rows give {len(new)}"
        elif columns := [
            name for name in old if name in new and name not in PROSE and not _agree(old[name], new[name])
        ]:
            yield f"{path.name} differs from what the raw rows give, in {', '.join(columns)}"


def _agree(old: pd.Series, new: pd.Series) -> bool:
    """Another SciPy may round the last digits of a statistic differently."""
    before, now = (pd.to_numeric(column[old != new], errors="coerce") for column in (old, new))
    return bool(np.isclose(before, now, rtol=1e-9, atol=0).all())


def _summarise(evidence: Evidence, claimed: Path) -> None:
    tables = evidence.folder.tables
    derived = sorted(path.name for path in tables.glob("*.csv"))
    if "claims.csv" in derived:
        for row in pd.read_csv(tables / "claims.csv", dtype=str, keep_default_na=False).itertuples():
            say(f"{row.claim}: {row.verdict}")
    if evidence.lock:
        say(f"The lock's first entry is {evidence.lock.hashes[0]}: compare it with the one that was registered.")
    for loss in evidence.losses:
        say(f"The evidence is not whole: {loss}", style="yellow")
    if others := sorted({path.name for path in claimed.glob("*.csv")} - set(derived)):
        say(f"Checked by hash alone, since only the study's own code makes them: {', '.join(others)}")
