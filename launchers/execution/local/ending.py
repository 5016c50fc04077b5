"""What an attempt has left behind, once all its processes have ended."""

import errno
import json
import os
import signal
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.examples import EXAMPLES_FILE
from replab.launchers.evidence.files import (
    RESULT_FILE,
    STDERR_FILE,
    STDOUT_FILE,
    files_under,
    flush_to_disk,
    replacing,
    text_blocks,
)
from replab.launchers.execution.local.outcome import Outcome, outcome_of
from replab.launchers.execution.local.task import report_file, signals_file, task_file_of
from replab.launchers.model.config import Json
from replab.launchers.model.errors import EvidenceError
from replab.launchers.model.secrets import concealed
from replab.launchers.provenance.events import Events, Use, events_of

#: A disk with less room than this is full.
PROBE_BYTES = 2**16
#: A secret is taken out of an attempt's files with these endings. Any other file is the unit's own result.
LOGS = (STDOUT_FILE, STDERR_FILE, RESULT_FILE, EXAMPLES_FILE, ".log", "hparams.yaml")


class Exit(NamedTuple):
    """How an attempt's main process ended, as its fork server tells it."""

    attempt_id: str
    exit_code: int
    timed_out: bool = False
    wall_seconds: float | None = None
    peak_memory_mb: float | None = None


@dataclass(frozen=True)
class Ending:
    exit: Exit
    outcome: Outcome
    #: What the worker said at its end. It is empty after a sudden exit.
    report: Json
    events: Events
    #: Whether it was sent SIGTERM from outside.
    terminated: bool


def examine(attempt: Attempt, ended: Exit, secrets: Mapping[str, str]) -> Ending:
    """It writes only to the attempt's folder, so several may run at once. A large log takes seconds."""
    task_file, events = task_file_of(attempt.folder), events_of(attempt.folder)
    try:
        report = json.loads(report_file(task_file).read_bytes())
    except (FileNotFoundError, ValueError):
        report = {}
    if attempt.batch.plan.about.is_command and report:  # A signal may have killed a command's program.
        ended = ended._replace(exit_code=report["exit_code"])
    terminated = _was_terminated(attempt, ended, events)
    conceal_secrets(attempt.folder, secrets)
    # A clean exit after that signal is no success, and so must not cost the unit its checkpoint.
    code = -signal.SIGTERM if terminated else ended.exit_code
    outcome = outcome_of(attempt, code, ended.timed_out, bool(report))
    flush_files(attempt.folder)
    return Ending(ended, outcome, report, events, terminated)


def _was_terminated(attempt: Attempt, ended: Exit, events: Events) -> bool:
    if events.watcher == "kernel":
        is_command = attempt.batch.plan.about.is_command  # Its program is the worker's child.
        return any(event.use is Use.TERMINATED and (is_command or event.path == "main") for event in events.all)
    handled = signals_file(task_file_of(attempt.folder))
    return ended.exit_code == -signal.SIGTERM or (handled.exists() and signal.SIGTERM in handled.read_bytes())


def conceal_secrets(folder: Path, secrets: Mapping[str, str]) -> None:
    """A unit that prints its config, or returns it, has written them out."""
    for name in files_under(folder) if secrets else ():
        if (path := folder / name).is_symlink() or not name.endswith(LOGS):
            continue
        if any(concealed(block, secrets) != block for block in text_blocks(path)):
            with replacing(path) as draft, draft.open("wb") as file:
                for block in text_blocks(path):
                    file.write(concealed(block, secrets).encode(errors="surrogateescape"))


def flush_files(folder: Path) -> None:
    """Of an attempt, before their hashes go on record."""
    for name in [*files_under(folder), "."]:
        flush_to_disk(folder / name)


def require_room(folder: Path) -> None:
    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(os.urandom(PROBE_BYTES))
            probe.flush()
            os.fsync(probe.fileno())
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise EvidenceError(
                f"no space left for {folder}. Earlier evidence is intact; make room and run the same command again"
            ) from error
