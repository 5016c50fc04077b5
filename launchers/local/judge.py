"""The parent's decision on whether an attempt succeeded."""

import json
import math
import signal

from replab.launchers.evidence.batch import Attempt
from replab.launchers.evidence.files import files_under
from replab.launchers.local.worker import RESULT_FILE, STDERR_FILE, STDOUT_FILE
from replab.launchers.study import CURVE_FILE
from replab.launchers.units import Config

LAUNCHER_FILES = {RESULT_FILE, STDERR_FILE, STDOUT_FILE, CURVE_FILE}
LONGEST_CAUSE = 500


def judge(attempt: Attempt, exit_code: int, timed_out: bool) -> Config:
    """The `metrics` and `facts` of a success, or the `cause` of a failure."""
    if exit_code < 0:
        limit = attempt.batch.plan.time_limit
        killed = f"killed by signal {-exit_code} ({signal.strsignal(-exit_code)})"
        return {"cause": f"passed its time limit of {limit:g} s" if timed_out else killed}
    if exit_code or not (attempt.folder / RESULT_FILE).exists():
        last_lines = (attempt.folder / STDERR_FILE).read_text(errors="replace").strip().splitlines()[-1:]
        how = f"exit code {exit_code}" if exit_code else "exit code 0 without a result"
        return {"cause": ": ".join([how, *last_lines])[:LONGEST_CAUSE]}
    result = json.loads((attempt.folder / RESULT_FILE).read_bytes())
    cause = _metric_fault(result["metrics"]) or _output_fault(attempt)
    return {"cause": cause, "facts": result["facts"]} if cause else result


def _metric_fault(metrics: dict[str, float]) -> str:
    if not metrics:
        return "returned no metrics"
    bad = [f"{name}={value}" for name, value in metrics.items() if not math.isfinite(value)]
    return f"metrics are not finite: {', '.join(bad)}" if bad else ""


def _output_fault(attempt: Attempt) -> str:
    expected = attempt.unit.cell.outputs
    written = set(files_under(attempt.folder)) - LAUNCHER_FILES
    if written != set(expected):
        return f"wrote {sorted(written)} where {sorted(expected)} was planned"
    for name, rows in expected.items():
        if rows is not None and (found := (attempt.folder / name).read_bytes().count(b"\n") - 1) != rows:
            return f"{name} has {found} rows where {rows} were planned"
    return ""
