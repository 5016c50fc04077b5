"""Runs a locked protocol to its verdicts."""

from replab.launchers.planning.arms import protocol_sweep
from replab.launchers.planning.overrides import Axis
from replab.launchers.planning.planner import Planner
from replab.pipeline import Result, run_sweep


def run_protocol(planner: Planner, given: dict[str, Axis]) -> Result:
    """`given` has the rest of the command line: the launcher's keys, and any that the protocol leaves free."""
    return run_sweep(planner.study, protocol_sweep(planner, given))
