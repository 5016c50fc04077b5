"""The parent's decision on whether an attempt succeeded."""

import bz2
import csv
import json
import math
import re
import signal
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from replab.launchers.evidence import checkpoints
from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.examples import example_means
from replab.launchers.evidence.files import (
    CURVE_FILE,
    RESULT_FILE,
    STDERR_FILE,
    STDOUT_FILE,
    files_under,
    tail_of,
)
from replab.launchers.execution.local.result import metrics_and_facts
from replab.launchers.execution.logs.curves import last_values
from replab.launchers.execution.logs.files import COPIES_FOLDER
from replab.launchers.execution.logs.gather import keep_logs
from replab.launchers.execution.logs.kinds import by_interest, is_timing, relied_on
from replab.launchers.execution.logs.printed import COLOURS, last_object
from replab.launchers.execution.logs.wording import PARTS_FACT, what_was_looked_for
from replab.launchers.model.attempt import Metrics
from replab.launchers.model.config import Json
from replab.launchers.model.metric_names import is_loss

LAUNCHER_FILES = {RESULT_FILE, STDERR_FILE, STDOUT_FILE, CURVE_FILE}
LONGEST_CAUSE = 500


@dataclass(frozen=True)
class Outcome:
    """Its fields are those of `AttemptRecord`."""

    #: Why the attempt failed. It is empty for a success.
    cause: str = ""
    #: Those that are finite.
    metrics: Metrics = field(default_factory=dict)
    facts: dict[str, str] = field(default_factory=dict)
    last_values: list[str] = field(default_factory=list)
    timings: list[str] = field(default_factory=list)


def outcome_of(attempt: Attempt, exit_code: int, timed_out: bool, reported: bool = True) -> Outcome:
    """Completes the folder of an attempt whose processes have all ended, from its logs, and judges it.

    `reported` is false after a sudden exit. It writes only to that folder, and takes seconds for a large log.
    """
    points = keep_logs(attempt)
    if exit_code < 0:
        limit = attempt.batch.plan.execution.time_limit
        killed = f"killed by signal {-exit_code} ({signal.strsignal(-exit_code)})"
        return Outcome(f"passed its time limit of {limit:g} s" if timed_out else killed)
    if exit_code or not (result := _result(attempt) if reported else None):
        last_lines = _error_line(attempt.folder / STDERR_FILE)
        if attempt.batch.plan.about.is_command:  # A program may say on stdout what went wrong.
            last_lines = last_lines or _error_line(attempt.folder / STDOUT_FILE)
        how = f"exit code {exit_code}" if exit_code else "exit code 0 without a result"
        return Outcome(": ".join([how, *last_lines])[:LONGEST_CAUSE])
    return _completed(attempt, result, points)


def _completed(attempt: Attempt, result: Json, points: list[Json]) -> Outcome:
    """The outcome of an attempt that ran to its end. Its `result.json` gets the metrics from everywhere."""
    plan = attempt.batch.plan
    returned, facts = result["metrics"], result["facts"]
    if plan.about.is_command:
        returned, facts = metrics_and_facts(last_object(attempt.folder / STDOUT_FILE), facts)
    means = example_means(attempt.folder)
    if not (returned or means or points):  # What it gave to `run.log` is then all that it has found.
        points = attempt.curve()
    last = last_values(points)
    logged = {name: last[name] for name in by_interest(last) if name not in returned and name not in means}
    vital = {*returned, *relied_on(plan)}
    metrics = {
        name: value
        for name, value in (returned | means | logged).items()
        if math.isfinite(value) or name in vital or is_loss(name)
    }
    if parts := dict.fromkeys(point["part"] for point in points if "part" in point):
        facts = facts | {PARTS_FACT: ", ".join(parts)}
    if (whole := result | {"metrics": metrics, "facts": facts}) != result:
        (attempt.folder / RESULT_FILE).write_text(json.dumps(whole) + "\n")

    finite = {name: value for name, value in metrics.items() if math.isfinite(value)}
    if finite == metrics:  # One that diverged keeps it.
        (attempt.folder / checkpoints.FILE).unlink(missing_ok=True)
    cause = _metric_fault(attempt, metrics) or _output_fault(attempt)
    logged_names, curves = [name for name in logged if name in finite], _logged_repeatedly(points)
    return Outcome(
        cause[:LONGEST_CAUSE],
        finite,
        facts,
        last_values=[name for name in logged_names if name in curves],
        timings=[name for name in logged_names if is_timing(name)],
    )


def _logged_repeatedly(points: list[Json]) -> set[str]:
    counts = Counter((name, point.get("part")) for point in points for name in point)
    return {name for (name, _), count in counts.items() if count > 1}


def _error_line(output: Path) -> list[str]:
    """The line that names the last traceback's error, whose message may go on for more lines. Or else the last line."""
    log = COLOURS.sub("", tail_of(output).decode(errors="replace")) if output.exists() else ""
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
        return what_was_looked_for(attempt.batch.plan.about)
    bad = [f"{name}={value}" for name, value in metrics.items() if not math.isfinite(value)]
    return f"metrics are not finite: {', '.join(bad)}" if bad else ""


def _output_fault(attempt: Attempt) -> str:
    expected = attempt.unit.cell.outputs
    if expected is None:
        return ""
    written = {name for name in files_under(attempt.folder) if not name.startswith(f"{COPIES_FOLDER}/")}
    written -= LAUNCHER_FILES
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
