"""`foreground=true`: one unit in this process and on this terminal, for a debugger or a profiler. Nothing is stored."""

import os
import tempfile
from pathlib import Path
from typing import Any

from replab.launchers.evidence.lock import seeds_to_keep_unseen
from replab.launchers.evidence.store import Evidence
from replab.launchers.execution.hardware import hides_gpus, require_devices
from replab.launchers.execution.local import variables
from replab.launchers.execution.local.placement import NO_GPUS
from replab.launchers.execution.local.task import Given, set_current_run, set_variables
from replab.launchers.model.errors import FROM_THE_UNIT, ProgramEndedError, require
from replab.launchers.model.sweep import Sweep
from replab.launchers.planning.study import BaseStudy


def check(study: BaseStudy, sweep: Sweep, evidence: Evidence) -> None:
    key = f"{sweep.key('foreground')}=true"
    require(
        len(sweep.units) == 1,
        f"{key} runs one unit, and this sweep has {len(sweep.units)}: name one seed, as in seed=0",
    )
    require(sweep.backend["name"] == "local", f"{key} runs in this process, and not on a cluster")
    for other in ("threads", "time_limit", "gpus", "units_per_gpu"):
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
    own = {**sweep.secrets, **variables.from_env_set(unit.cell, {**os.environ, **sweep.secrets})}
    if hides_gpus(unit.cell):
        own |= NO_GPUS
    before = {name: os.environ.get(name) for name in own}
    with tempfile.TemporaryDirectory(prefix="replab-") as folder:
        try:
            set_variables(own)
            given = Given.to(unit, Path(folder), sweep.output_dir.absolute()).as_run()
            set_current_run(given)
            return study.run_unit(given, sweep.verbose)
        except ProgramEndedError:
            raise  # There is no traceback of the user's to show.
        except Exception as error:
            error.add_note(FROM_THE_UNIT)
            raise
        finally:
            set_current_run(None)
            set_variables(before)
