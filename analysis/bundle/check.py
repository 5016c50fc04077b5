"""Checks a bundle's hashes, and derives its tables and verdicts again from its raw rows."""

import contextlib
import io
import itertools
import json
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from replab.analysis.bundle.pack import INDEX, LIMITS, MOST_BYTES, MOST_FILES
from replab.analysis.bundle.redaction import PATH as MARK
from replab.analysis.publish import publish
from replab.launchers.evidence.batch import Status
from replab.launchers.evidence.files import read_manifest, sha256_of
from replab.launchers.evidence.store import Evidence, StudyFolder
from replab.launchers.evidence.verify import compare_files, problems
from replab.launchers.execution.repeat import outcome, run_again
from replab.launchers.model.errors import EvidenceError, InputError, require
from replab.launchers.planning.study import installed_for
from replab.launchers.provenance import machine
from replab.launchers.provenance.versions import other_metrics
from replab.launchers.terminal import say

#: Another release may word these differently.
PROSE = (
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
)


def check(bundle: Path, reruns: int) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        root, claimed = Path(scratch, "bundle"), Path(scratch, "claimed")
        _unpack(bundle, root)
        folder, *others = StudyFolder.all_in(root)
        require(not others, f"{bundle} holds several studies, which no bundle of replab's does")
        index = read_manifest(root / INDEX)
        found = list(compare_files(root, index["files"], INDEX)) if index else [f"changed: {INDEX}"]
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
            if index and index["lock_redacted"]:
                say("The lock held a local path or name, which was redacted, so its hashes cannot be checked.")
            else:
                found.append("changed: the lock no longer matches its hashes")
        for problem in dict.fromkeys(found):
            say(problem.replace(f"{root}/", ""), style="red")
        _summarise(evidence, claimed, len(index["left_out"]) if index else 0, len(set(found)))
        if found and reruns:
            say("Nothing is repeated from a bundle that has problems.")
        return int(bool(found) or bool(reruns and _repeat(evidence, reruns)))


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


def _summarise(evidence: Evidence, claimed: Path, left_out: int, problem_count: int) -> None:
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
    say(
        f"{evidence.folder.study}: {len(derived)} tables derived again, {left_out} files left out, "
        f"{problem_count} problems"
    )


def _repeat(evidence: Evidence, count: int) -> bool:
    """Whether any unit gave other metrics, where no other kind of machine could explain it."""
    cells = [
        found
        for found in evidence.results.values()
        if MARK not in json.dumps([found[0].unit.config, found[0].unit.cell.resources.get("dir")])
    ]
    chosen = [attempt for turn in itertools.zip_longest(*cells) for attempt in turn if attempt][:count]
    require(chosen, "no unit can be repeated: each needs a local path that the bundle does not hold")
    say(f"Running the bundle's own code, with your rights, to repeat {len(chosen)} units.", style="bold")
    unexplained = False
    for attempt in chosen:
        again = run_again(attempt)
        say(f"{attempt.unit.name}: {outcome(attempt, again)}")
        elsewhere = again.status is Status.SUCCEEDED and machine.differences(attempt.machine, again.machine)
        unexplained |= bool(other_metrics(attempt, again)) and not elsewhere
    return unexplained
