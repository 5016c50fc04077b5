"""`foreground=true`: one unit in this process and on this terminal, for a debugger or a profiler. Nothing is stored."""

import os
import tempfile
from pathlib import Path
from typing import Any

from replab.launchers.evidence.lock import seeds_to_keep_unseen
from replab.launchers.evidence.run import Run
from replab.launchers.evidence.store import Evidence
from replab.launchers.execution.hardware import require_devices
from replab.launchers.execution.local.task import Given
from replab.launchers.model.errors import FROM_THE_UNIT, require
from replab.launchers.model.sweep import Sweep
from replab.launchers.planning.study import BaseStudy


def check(study: BaseStudy, sweep: Sweep, evidence: Evidence) -> None:
    key = f"{sweep.key('foreground')}=true"
    require(
        len(sweep.units) == 1,
        f"{key} runs one unit, and this sweep has {len(sweep.units)}: name one seed, as in seed=0",
    )
    require(sweep.backend["name"] == "local", f"{key} runs in this process, and not on a cluster")
    for other in ("threads", "time_limit"):
        require(
            getattr(sweep.options, other) is None, f"{key} runs in this process, which {sweep.key(other)} cannot limit"
        )
    [unit] = sweep.units
    planned = seeds_to_keep_unseen(study.registration.last, unit.cell) if study.registration else {}
    unseen = any(unit.seed in seeds for seeds in planned.values()) and not evidence.attempts_of(unit)
    require(
        not unseen, f"{key} would show seed {unit.seed} of the locked protocol, and leave no record: use another seed"
    )
    require_devices(sweep.cells)


def run(study: BaseStudy, sweep: Sweep) -> Any:
    """Returns what the unit returns."""
    [unit] = sweep.units
    study.prepare(unit.cell)
    os.environ.update(
        {}
        if unit.cell.delivery.application_device
        else {k: v for k, v in unit.cell.delivery.variables.items() if k not in unit.cell.delivery.secrets}
    )
    with tempfile.TemporaryDirectory(prefix="replab-") as folder:
        Run.current = Given.to(unit, Path(folder), sweep.output_dir.absolute()).as_run()
        try:
            return study.run_unit(Run.current, sweep.verbose)
        except Exception as error:
            error.add_note(FROM_THE_UNIT)
            raise
        finally:
            Run.current = None
