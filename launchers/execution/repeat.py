"""Runs stored attempts again, in a batch that counts for nothing, and says what came of it."""

import contextlib
import os
import re
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.plan import Plan
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.execution import read_only
from replab.launchers.execution.hardware import require_devices
from replab.launchers.execution.local.pool import Pool
from replab.launchers.execution.local.variables import HASH_SEED
from replab.launchers.execution.progress import Progress
from replab.launchers.execution.project_copy import copy_from_parts, copy_of_project
from replab.launchers.execution.stored_inputs import as_moved, folder_of, variables_of
from replab.launchers.model.errors import InputError
from replab.launchers.model.secrets import FINGERPRINT
from replab.launchers.planning.study import load_study
from replab.launchers.provenance import environment, machine
from replab.launchers.provenance.variables import A_PATH, UNSET
from replab.launchers.provenance.versions import other_metrics
from replab.launchers.terminal import warn

MOST_METRICS_NAMED = 3
#: How Python says that an import, an attribute or a pickle names something that replab has, or once had at the top.
NAME_IS_GONE = re.compile(
    r"No module named '(replab\.|(launchers|analysis|replab_simd)['.])|(from|module) '(replab|launchers|analysis)['.]"
)


def put_on_record(folder: StudyFolder, plan: Plan) -> None:
    """Stores a decision as a batch with no units, so that it is sealed, listed and copied like any other."""
    plan = plan.on_this_machine()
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
    """Repeats an attempt from its stored config and code, in a copy of its project.

    `data` is for a project that is not here: it has the file for each name of the attempt's data. Raises InputError
    if the attempt wrote to the user's files where no copy can stand in, or if its code needs another release.
    """
    stored, folder = attempt.batch.plan, folder_of(attempt)
    if not stored.source:
        warn("this attempt did not store its code, so the installed study runs in its place")
    source = stored.source or load_study(stored.study).source()
    with tempfile.TemporaryDirectory(prefix="replab-") as temporary:
        scratch = Path(temporary).resolve()
        if data is None:
            copy = copy_of_project(attempt, as_moved(source, folder), scratch)
        else:
            copy = copy_from_parts(attempt, source, data, scratch)
        plan = Plan(
            stored.study,
            f"replab rerun {attempt.id}",
            [replace(attempt.unit, cell=copy.cell)],
            execution=replace(stored.execution, workers=None, units_per_gpu=None),
            source=copy.source,
            about=stored.about,
            repeats={attempt.unit.id: attempt.id},
        ).on_this_machine()
        require_devices(plan.cells)
        variables = _variables(attempt) | copy.variables | {"PWD": str(copy.directory), "TMPDIR": str(scratch)}
        with contextlib.chdir(copy.directory):
            again = _run(folder, plan, variables, writable=[scratch, folder.runs, *copy.writable])
    _require_same_names(attempt, again)
    return again


def _variables(attempt: Attempt) -> dict[str, str]:
    """This process's, with the attempt's own wherever their values are on record."""
    variables = dict(os.environ)
    for name, value in variables_of(attempt).items():
        if value == UNSET:
            variables.pop(name, None)
        elif value != A_PATH and not FINGERPRINT.fullmatch(value):
            variables[name] = value
    if attempt.hash_seed is not None:
        variables[HASH_SEED] = str(attempt.hash_seed)
    return variables


def _run(folder: StudyFolder, plan: Plan, variables: dict[str, str], writable: list[Path]) -> Attempt:
    """A repetition may take another path than the attempt, so the kernel guards the user's files too, if it can."""
    with (
        BatchWriter.create(folder.raw, plan, environment.detect(plan.source)) as writer,
        Progress(plan.units) as progress,
        ThreadPoolExecutor(1) as thread,  # The guard stays with a thread for good.
    ):
        pool = Pool(writer, progress, variables)
        thread.submit(read_only.allow_writes_only_in, writable).result()
        try:
            thread.submit(pool.run).result()
        finally:
            pool.stopping = True  # After Ctrl-C, it ends the unit and seals the batch.
    return list(writer.batch.attempts.values())[-1]


def _require_same_names(stored: Attempt, again: Attempt) -> None:
    then = stored.batch.environment
    if then["code_sha256"] == again.batch.environment["code_sha256"] or not NAME_IS_GONE.search(again.cause):
        return
    version = then["packages"].get("replab") or then["packages"].get("replab-core")
    release = f"replab {version} at" if version else "replab at"
    raise InputError(
        f"the code of attempt {stored.id} uses a name that this replab does not have ({again.cause}). "
        f"To repeat it, install the release that ran it: {release} commit {then['git_commit']}"
    )
