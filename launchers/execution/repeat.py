"""Runs stored attempts again, in a batch that counts for nothing, and says what came of it."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from replab.launchers.evidence.batch import Attempt
from replab.launchers.evidence.plan import Plan
from replab.launchers.evidence.store import StudyFolder
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.execution.hardware import require_devices
from replab.launchers.execution.local.pool import Pool
from replab.launchers.execution.progress import Progress
from replab.launchers.model.errors import EvidenceError, require
from replab.launchers.model.source import Source
from replab.launchers.planning.study import load_study
from replab.launchers.provenance import environment, machine
from replab.launchers.provenance.recorder import stored_in
from replab.launchers.provenance.tree import Tree, digests
from replab.launchers.provenance.versions import other_metrics
from replab.launchers.terminal import warn

MOST_METRICS_NAMED = 3


def repeat(folder: StudyFolder, plan: Plan, stored: Sequence[Attempt]) -> list[Attempt]:
    """`plan` has the units of those attempts, and says where their code is."""
    plan = replace(plan, backend={"name": "local"}, repeats={attempt.unit.id: attempt.id for attempt in stored})
    require_devices(plan.cells)
    with BatchWriter.create(folder.raw, plan, environment.detect()) as writer, Progress(plan.units) as progress:
        Pool(writer, progress).run()
    by_unit = {attempt.unit.id: attempt for attempt in writer.batch.attempts.values()}
    return [by_unit[attempt.unit.id] for attempt in stored]


def outcome(stored: Attempt, again: Attempt) -> str:
    different = "; ".join(other_metrics(stored, again)[:MOST_METRICS_NAMED])
    kinds = "; ".join(machine.differences(stored.machine, again.machine))
    if not kinds:
        return f"different ({different})" if different else "equal"
    if not different:
        return f"equal, on another kind of machine ({kinds})"
    return f"different on another kind of machine ({kinds}), whose rounding alone may explain it ({different})"


def run_again(attempt: Attempt) -> Attempt:
    stored = attempt.batch.plan
    folder = StudyFolder(attempt.batch.folder.parents[3], stored.study)
    if not stored.source:
        warn("format 1 did not store the code, so the installed study runs in its place")
    source = stored.source or load_study(stored.study).source()
    with tempfile.TemporaryDirectory() as scratch:
        plan = Plan(stored.study, f"replab rerun {attempt.id}", [attempt.unit], time_limit=stored.time_limit)
        source = _with_stored_code(attempt, source, Path(scratch).resolve())
        plan = replace(plan, source=source, threads=stored.threads, about=stored.about, verbose=stored.verbose)
        return repeat(folder, plan, [attempt])[0]


def _with_stored_code(attempt: Attempt, source: Source, scratch: Path) -> Source:
    tree = Tree.of(source)
    if not tree.changed(attempt.code):
        return source
    home = scratch.joinpath(*["_"] * max(name.count("../") for name in attempt.code))
    for package in source.packages:
        if present := tree.find(f"{package}/__init__.py"):  # For the files in it that are not code.
            shutil.copytree(present.parent, home / package, ignore=shutil.ignore_patterns("__pycache__"))
    for name in attempt.code:
        target = (home / name).resolve()
        require(target.is_relative_to(scratch), f"the stored file {name} would leave its folder")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(stored_file(attempt, name), target)
    return replace(source, path=[str(home), *source.path])


def stored_file(attempt: Attempt, name: str) -> Path:
    path = stored_in(attempt.batch.folder.parent).get(attempt.code[name]["sha256"])
    if not path or digests(path.read_bytes())["fingerprint"] != attempt.code[name]["fingerprint"]:
        raise EvidenceError(f"the stored {name} was changed or removed, or is in a batch that is not here")
    return path
