"""From a study's overrides to its result, for the command line and for Python callers alike."""

from collections.abc import Sequence

from replab.launchers.planning.planner import Planner
from replab.launchers.terminal import working
from replab.pipeline.steps import Result, run_sweep


def launch(planner: Planner, overrides: Sequence[str], multirun: bool = True) -> Result:
    given = planner.read(overrides, multirun)
    if "experiment=protocol" in overrides and "protocol" not in planner.choices("experiment"):
        from replab.pipeline.stages import run_protocol  # It loads the analysis, which no other sweep needs to start.

        return run_protocol(planner, {name: axis for name, axis in given.items() if name != "experiment"})
    with working("planning"):
        sweep = planner.sweep(given)
    return run_sweep(planner.study, sweep)
