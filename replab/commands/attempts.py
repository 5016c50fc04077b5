"""`replab show`, `diff` and `rerun`."""

import argparse
import difflib
from collections.abc import Mapping
from datetime import UTC, datetime

from replab.commands.evidence import add_command
from replab.launchers.evidence.batch import Attempt, Status
from replab.launchers.evidence.store import Evidence, StudyFolder
from replab.launchers.execution.repeat import outcome, run_again, stored_file
from replab.launchers.model.config import Config, differing, flatten
from replab.launchers.model.errors import require
from replab.launchers.model.source import conflicts
from replab.launchers.provenance.versions import other_metrics
from replab.launchers.terminal import say

MOST_MATCHES_NAMED = 5


def add_commands(commands: argparse._SubParsersAction) -> None:
    for function, count in ((show, 1), (diff, 2), (rerun, 1)):
        command = add_command(commands, function.__name__, function.__doc__)
        command.add_argument("ids", nargs=count, metavar="ID", help="an attempt's id, or any unique start of it")
        command.add_argument("--study", help="default: every study there")
        command.set_defaults(run=lambda args, function=function: function(*_found(args)))


def show(attempt: Attempt) -> int:
    """show all that is on record about an attempt"""
    record = {
        "unit": attempt.unit.name,
        "status": f"{attempt.status}: {attempt.cause}" if attempt.cause else attempt.status,
        "started": datetime.fromtimestamp(attempt.started, UTC).isoformat(timespec="seconds"),
        **{key: getattr(attempt, key) for key in ("wall_seconds", "peak_memory_mb", "resumed_from", "version")},
        "repeats": attempt.batch.plan.repeats.get(attempt.unit.id),
        "cohort": attempt.unit.cohort,
        "command": attempt.batch.plan.command,
        "folder": attempt.folder,
        "files": " ".join(attempt.files),
    }
    _print(f"attempt {attempt.id}", {key: value for key, value in record.items() if value})
    for title, part in _parts(attempt).items():
        _print(
            title,
            {"all": f"{len(part)}, in {attempt.batch.folder / 'environment.json'}"} if title == "packages" else part,
        )
    return 0


def diff(one: Attempt, other: Attempt) -> int:
    """show how two attempts differ in config, code, packages, machine and metrics"""
    say(f"- {one.id} {one.unit.name} ({one.status})\n+ {other.id} {other.unit.name} ({other.status})")
    for (title, ours), theirs in zip(_parts(one).items(), _parts(other).values(), strict=True):
        changes = {key: f"{ours.get(key, '(none)')} → {theirs.get(key, '(none)')}" for key in differing(ours, theirs)}
        if changes:
            _print(title, changes)
        elif title != "facts":
            say(f"{title}: {'the same' if ours else 'none on record'}")
        for name in conflicts(one.code, other.code) if title == "code" else []:
            texts = (stored_file(a, name).read_text("utf-8", "replace").splitlines() for a in (one, other))
            say("\n".join(difflib.unified_diff(next(texts), next(texts), name, name, lineterm="")))
    return 0


def rerun(attempt: Attempt) -> int:
    """repeat an attempt from its stored config and code, and say whether the metrics are equal"""
    require(
        attempt.status is Status.SUCCEEDED, f"attempt {attempt.id} {attempt.status}, so it has no metrics to repeat"
    )
    again = run_again(attempt)
    say(f"The metrics are {outcome(attempt, again)}. No table changes; the repetition is attempt {again.id}.")
    packages = [found.batch.environment["packages"] for found in (attempt, again)]
    changed = [name for name in differing(*packages) if all(name in versions for versions in packages)]
    if other_metrics(attempt, again) and changed:
        say(f"These packages have other versions now: {', '.join(changed)}")
    return int(bool(other_metrics(attempt, again)))


def _parts(attempt: Attempt) -> dict[str, Config]:
    environment = attempt.batch.environment
    hardware = {key: environment[key] for key in ("cpu", "cores", "gpus", "system", "python", "git_commit")}
    return {
        "config": flatten(attempt.unit.config),
        "code": {name: file["fingerprint"] for name, file in attempt.code.items()},
        "packages": environment["packages"],
        "machine": {key: value for key, value in (hardware | attempt.machine).items() if value},
        "facts": attempt.facts,
        "metrics": attempt.metrics,
    }


def _print(title: str, values: Mapping[str, object]) -> None:
    if values:
        say(title, style="bold")
        width = max(map(len, values))
        say("\n".join(f"  {key:{width}}  {value}" for key, value in values.items()))


def _found(args: argparse.Namespace) -> list[Attempt]:
    studies = map(Evidence, StudyFolder.all_in(args.output_dir.expanduser(), args.study))
    every = [
        a for evidence in studies for batch in (*evidence.batches, *evidence.repeats) for a in batch.attempts.values()
    ]
    found = []
    for prefix in args.ids:
        matches = [attempt for attempt in every if attempt.id.startswith(prefix.lower())]
        require(matches, f"no attempt's id starts with {prefix}; training_runs.csv lists them as attempt_id")
        named = ", ".join(attempt.id for attempt in matches[:MOST_MATCHES_NAMED])
        require(len(matches) == 1, f"{len(matches)} attempts' ids start with {prefix!r}, such as {named}")
        found += matches
    return found
