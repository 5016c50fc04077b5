"""All that an attempt logged or printed: for good once it has ended, and for a look while it runs."""

import contextlib
import json
import os
from collections.abc import Collection, Iterable, Sequence

from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.files import CURVE_FILE, STDERR_FILE, STDOUT_FILE
from replab.launchers.evidence.run import MOST_POINTS
from replab.launchers.execution.logs import readers
from replab.launchers.execution.logs.curves import first_winning, points_of
from replab.launchers.execution.logs.files import kind_of_log
from replab.launchers.execution.logs.printed import printed_points
from replab.launchers.execution.logs.sources import LogFile, in_natural_order, logs_inside, logs_outside
from replab.launchers.model.attempt import Status
from replab.launchers.model.config import Json
from replab.launchers.provenance.events import kept_bytes, writes_of
from replab.launchers.terminal import warn

#: Where two loggers have the same name, the more exact one gives it. TensorBoard keeps only seven digits.
READERS = {"table": readers.read_tables, "mlflow": readers.read_mlflow_runs, "events": readers.read_event_files}


def copy_logs(attempt: Attempt) -> None:
    """Copies into an ended attempt's folder what it added to logs elsewhere."""
    for file in logs_outside(attempt.folder, _written(attempt)):
        with contextlib.suppress(FileNotFoundError):  # Another process has just removed it.
            file.copy_into(attempt.folder)


def keep_logs(attempt: Attempt) -> list[Json]:
    """Copies in an ended attempt's logs, adds them to its curve, and returns their points."""
    copy_logs(attempt)
    points = first_winning([*_printed(attempt, growing=False), logged_points(logs_inside(attempt.folder))])
    if points:
        _add_to_curve(attempt, points)
    return points


def curve_so_far(attempt: Attempt) -> list[Json]:
    """The attempt's curve. While it runs, that includes what its logs and its output hold by now."""
    own = attempt.curve()
    return own + pending_points(attempt, taken=_names(own))


def pending_points(attempt: Attempt, taken: Collection[str]) -> list[Json]:
    """The points in the logs and the output of an attempt that is running or was interrupted, less the `taken` names.

    Any other attempt has them in its curve.
    """
    if attempt.status not in (Status.RUNNING, Status.INTERRUPTED):
        return []
    try:
        files = logs_inside(attempt.folder, growing=True)
        if attempt.status is Status.RUNNING:
            files += logs_outside(attempt.folder, _written(attempt), growing=True)
        return first_winning([*_printed(attempt, growing=True), logged_points(files)], taken)
    except OSError:  # The unit has just moved or removed a file.
        return []


def logged_points(files: Iterable[LogFile]) -> list[Json]:
    """Every number in these logs. A damaged file gives what comes before the damage."""
    by_kind: dict[str, list[LogFile]] = {kind: [] for kind in READERS}
    for file in in_natural_order(files):
        by_kind[kind_of_log(file.name)].append(file)
    return first_winning(points_of(READERS[kind](of_kind)) for kind, of_kind in by_kind.items())


def _written(attempt: Attempt) -> dict[str, int]:
    return {path: kept_bytes(writes) for path, writes in writes_of(attempt.folder).items()}


def _printed(attempt: Attempt, growing: bool) -> list[list[Json]]:
    patterns = attempt.batch.plan.about.read or ()
    return [printed_points(attempt.folder / name, patterns, growing) for name in (STDOUT_FILE, STDERR_FILE)]


def _names(points: Iterable[Json]) -> set[str]:
    return {name for point in points for name in point}


def _add_to_curve(attempt: Attempt, points: Sequence[Json]) -> None:
    """A name that the unit gave to `run.log` too keeps that curve."""
    own = attempt.curve()
    fresh = first_winning([points], taken=_names(own))
    room = MOST_POINTS - len(own)
    if len(fresh) > room:
        warn(f"{attempt.unit.name} logged over {MOST_POINTS:,} points. Its curve leaves the later ones out")
    encode = json.JSONEncoder(separators=(",", ":")).encode
    with (attempt.folder / CURVE_FILE).open("a", encoding="utf-8") as file:
        file.writelines(f"{encode(point)}\n" for point in fresh[:room])
        file.flush()
        os.fsync(file.fileno())
