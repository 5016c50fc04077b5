"""What an attempt's run holds."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.files import CURVE_FILE, RESULT_FILE, STDERR_FILE, STDOUT_FILE, tail_of
from replab.launchers.execution.logs.files import MLFLOW_FILE, MLFLOW_FOLDER
from replab.launchers.model.attempt import Status
from replab.launchers.model.config import flatten
from replab.launchers.model.environment import describe_hardware
from replab.launchers.tracking.curves import MOST_POINTS, series_of
from replab.launchers.tracking.runs import DESCRIPTION, LONGEST_KEY, Content, keys_for, points_of, text, texts

#: In bytes. Larger files, and tables and arrays, stay in the folder that the run's `raw_folder` tag names.
LARGEST_FILE = 64_000
#: The same for a file that the application gave to MLflow itself.
LARGEST_LOGGED_FILE = 10**7
CONFIG = "resolved_config.json"
#: MLflow's store takes 500 bytes for a value that takes 50 in the evidence.
LONGEST_ROW = 100
#: How much of its stderr a failed attempt's description shows.
ERROR_LINES, ERROR_BYTES = 15, 2000


def run_name(attempt: Attempt) -> str:
    """The seed comes first, because MLflow's table cuts a long name off."""
    return text(f"seed={attempt.unit.seed} {attempt.unit.cell.brief_name}", LONGEST_KEY)


def content_of(attempt: Attempt, status: str, standing: Mapping[str, str], can_conceal: bool) -> Content:
    """`standing` has the tags that depend on other attempts and runs. Without `can_conceal`, it has no unit's text."""
    unit, (series, points) = attempt.unit, series_of(attempt)
    ours = _tags(attempt) | dict(standing)
    if surplus := _surplus(series, attempt.batch.plan.about.metric):
        series = {name: values for name, values in series.items() if name not in surplus}
        ours["more_metrics"] = f"{len(surplus):,} more, such as {min(surplus)}, are only in raw_folder"
    if points:
        ours["curve"] = f"thinned to at most {MOST_POINTS + 1} of {points:,} points. raw_folder has them all"
    params, theirs, files = flatten(unit.config), dict(unit.cell.labels), {}
    if can_conceal:
        ours[DESCRIPTION] = end_of_stderr(attempt)
        params = _logged(attempt, "params") | params
        theirs |= {key: value for key, value in _logged(attempt, "tags").items() if not key.startswith("mlflow.")}
        theirs, files = theirs | attempt.facts, _files(attempt)
    else:
        ours |= {"cause": "", "left_out": f"facts and files, since {', '.join(unit.cell.delivery.secrets)} was not set"}
    theirs = {
        f"fact.{key}"
        if key in (*ours, "sweep", "discarded") or key.startswith(("mlflow.", "in_sweep."))
        else key: value
        for key, value in theirs.items()
    }
    tags = texts({key: value for key, value in (theirs | ours).items() if value})
    params = unit.cell.choices | params
    files[CONFIG] = json.dumps(unit.config, indent=1).encode()
    ended = None if status == "RUNNING" else attempt.ended or attempt.started
    return Content(run_name(attempt), status, attempt.started, ended, tags, texts(params), points_of(series), files)


def _surplus(names: Iterable[str], main: str) -> set[str]:
    """Those beyond the first of each row of names that differ only by a number, such as scores by class."""
    rows = defaultdict(list)
    for name in names:
        rows[re.sub(r"\d+", "0", name)].append(name)
    return {name for row in rows.values() for name in row[LONGEST_ROW:]} - {main}


def end_of_stderr(attempt: Attempt) -> str:
    """In Markdown, for an attempt that has failed."""
    path = attempt.folder / STDERR_FILE
    if attempt.status is not Status.FAILED or not path.exists():
        return ""
    lines = _last_lines(path, ERROR_BYTES).decode(errors="replace").rstrip().splitlines()[-ERROR_LINES:]
    return "".join(f"    {line}\n" for line in lines) + "\n" if lines else ""


def _last_lines(path: Path, most_bytes: int) -> bytes:
    """Half a line at the start is left out, unless there is no other."""
    tail = tail_of(path, most_bytes)
    whole_lines = tail.partition(b"\n")[2]
    return whole_lines if len(tail) == most_bytes and whole_lines.strip() else tail


def _tags(attempt: Attempt) -> dict[str, str]:
    unit, batch = attempt.unit, attempt.batch
    return {
        "kind": "attempt",
        "cause": attempt.cause,
        "cohort": unit.cohort,
        "differs": " ".join(unit.differs),
        "job": unit.job,
        "sweep_id": batch.plan.sweep_id,
        "batch_id": batch.id,
        "attempt_id": attempt.id,
        "unit_id": unit.id,
        "protocol_hash": unit.cell.standing.protocol_hash,
        "raw_folder": f"{batch.plan.study}/runs/raw/{batch.id}/attempts/{attempt.id}",
        "hardware_detected": describe_hardware(batch.environment),
        "mlflow.source.git.commit": batch.environment["project_commit"],
    }


def _logged(attempt: Attempt, kind: str) -> dict[str, str]:
    """The params or the tags of the application's own MLflow calls."""
    found = (match for match in map(MLFLOW_FILE.fullmatch, attempt.files) if match and match["kind"] == kind)
    return {match["name"]: attempt.read(match[0]).decode(errors="replace") for match in found}


def _files(attempt: Attempt) -> dict[str, bytes]:
    chosen = {}
    for name in attempt.files:
        if (match := MLFLOW_FILE.fullmatch(name)) and match["kind"] == "artifacts":
            shown, largest = match["name"], LARGEST_LOGGED_FILE
        elif (
            name in (RESULT_FILE, CURVE_FILE) or name.startswith(f"{MLFLOW_FOLDER}/") or name.endswith((".csv", ".npy"))
        ):
            continue
        else:
            shown, largest = name, LARGEST_FILE
        path = attempt.folder / name  # Reading one that was removed raises the error that says so.
        if not shown.startswith(CONFIG) and (not path.exists() or 0 < path.stat().st_size <= largest):
            chosen[shown] = name
    files = {key: attempt.read(chosen[shown]) for shown, key in keys_for(chosen).items()}
    for name in (STDOUT_FILE, STDERR_FILE):
        if name in attempt.files and (attempt.folder / name).stat().st_size > LARGEST_FILE:
            note = b"[Only the end is shown. The folder that the tag raw_folder names has all of it.]\n"
            files[name] = note + _last_lines(attempt.folder / name, LARGEST_FILE)
    return files
