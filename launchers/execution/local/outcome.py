"""The parent's decision on whether an attempt succeeded."""

import bz2
import csv
import json
import math
import re
import signal
import sys
from dataclasses import dataclass, field
from pathlib import Path

from replab.launchers.evidence.batch import Attempt
from replab.launchers.evidence.files import CURVE_FILE, RESULT_FILE, STDERR_FILE, STDOUT_FILE, files_under, tail_of
from replab.launchers.model.attempt import Metrics
from replab.launchers.model.config import Json

LAUNCHER_FILES = {RESULT_FILE, STDERR_FILE, STDOUT_FILE, CURVE_FILE}
LONGEST_CAUSE = 500


@dataclass(frozen=True)
class Outcome:
    #: Why the attempt failed. It is empty for a success.
    cause: str = ""
    #: Those that are finite.
    metrics: Metrics = field(default_factory=dict)
    facts: dict[str, str] = field(default_factory=dict)


def outcome_of(attempt: Attempt, exit_code: int, timed_out: bool, reported: bool = True) -> Outcome:
    """`reported` is false after a sudden exit."""
    if exit_code < 0:
        limit = attempt.batch.plan.execution.time_limit
        killed = f"killed by signal {-exit_code} ({signal.strsignal(-exit_code)})"
        return Outcome(f"passed its time limit of {limit:g} s" if timed_out else killed)
    if exit_code or not (result := _result(attempt) if reported else None):
        log = attempt.folder / STDERR_FILE
        last_lines = _error_line(tail_of(log).decode(errors="replace")) if log.exists() else []
        how = f"exit code {exit_code}" if exit_code else "exit code 0 without a result"
        return Outcome(": ".join([how, *last_lines])[:LONGEST_CAUSE])
    cause = _metric_fault(attempt, result["metrics"]) or _output_fault(attempt)
    finite = {name: value for name, value in result["metrics"].items() if math.isfinite(value)}
    return Outcome(cause[:LONGEST_CAUSE], finite, result["facts"])


def _error_line(log: str) -> list[str]:
    """The line that names the last traceback's error, whose message may go on for more lines. Or else the last line."""
    named = re.findall(r"Traceback \(most recent call last\):\n(?:\s.*\n)+(\S.*)", log)
    return named[-1:] if named and "the unit called sys.exit" not in log else log.strip().splitlines()[-1:]


def _result(attempt: Attempt) -> Json | None:
    """None if the file is missing, or is one that the unit wrote for itself."""
    try:
        result = json.loads((attempt.folder / RESULT_FILE).read_bytes())
        return result if list(result)[:2] == ["metrics", "facts"] else None
    except (FileNotFoundError, ValueError, TypeError):
        return None


def _metric_fault(attempt: Attempt, metrics: dict[str, float]) -> str:
    if not metrics and not attempt.unit.cell.delivery.application_device:
        return "returned no metrics: return a number, or a dict of numbers"
    bad = [f"{name}={value}" for name, value in metrics.items() if not math.isfinite(value)]
    return f"metrics are not finite: {', '.join(bad)}" if bad else ""


def _output_fault(attempt: Attempt) -> str:
    expected = attempt.unit.cell.outputs
    if expected is None:
        return ""
    written = set(files_under(attempt.folder)) - LAUNCHER_FILES
    if written != set(expected):
        return f"wrote {sorted(written)} where {sorted(expected)} was planned"
    for name, rows in expected.items():
        if rows is not None and (found := _data_rows(attempt.folder / name)) != rows:
            return f"{name} has {found} rows where {rows} were planned"
    return ""


def _data_rows(path: Path) -> int:
    csv.field_size_limit(sys.maxsize)
    with (bz2.open if path.suffix == ".bz2" else open)(
        path, "rt", encoding="utf-8", errors="replace", newline=""
    ) as file:
        return sum(1 for _ in csv.reader(file)) - 1
