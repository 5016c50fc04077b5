"""`replab show`, `diff` and `rerun`: the commands for single attempts."""

import argparse
import difflib
from collections.abc import Mapping
from datetime import UTC, datetime

from replab.commands.arguments import add_command
from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.store import Evidence
from replab.launchers.execution.stored_inputs import stored_file
from replab.launchers.model.attempt import Status
from replab.launchers.model.config import differing, flatten
from replab.launchers.model.errors import require
from replab.launchers.model.source import conflicts, same_meaning
from replab.launchers.provenance.versions import other_metrics
from replab.launchers.terminal import say
from replab.launchers.terminal.lists import abridged


def add_commands(commands: argparse._SubParsersAction) -> None:
    for function, count in ((show, 1), (diff, 2), (rerun, 1)):
        command = add_command(commands, function.__name__, function.__doc__)
        command.add_argument("ids", nargs=count, metavar="ID", help="an attempt's id, or any unique start of it")
        command.add_argument("--study", help="default: every study there")
        command.set_defaults(run=lambda args, function=function: function(*_found(args)))
        if function is show:
            command.add_argument("--all", action="store_true", help="also what it wrote, and what is no input and why")
            command.set_defaults(run=lambda args: show(_found(args)[0], args.all))


def show(attempt: Attempt, everything: bool = False) -> int:
    """show an attempt's config, code, data, libraries, machine and metrics"""
    record = {
        "unit": attempt.unit.name,
        "status": f"{attempt.status}: {attempt.cause}" if attempt.cause else attempt.status,
        "started": datetime.fromtimestamp(attempt.started, UTC).isoformat(timespec="seconds"),
        **{key: getattr(attempt, key) for key in ("wall_seconds", "peak_memory_mb", "resumed_from", "version")},
        "hash_seed": "" if attempt.hash_seed is None else str(attempt.hash_seed),
        "watched_by": attempt.watcher,
        "repeats": attempt.batch.plan.repeats.get(attempt.unit.id),
        "cohort": attempt.unit.cohort,
        "command": attempt.batch.plan.command,
        "all_packages": attempt.batch.folder / "environment.json",
        "folder": attempt.folder,
        "files": " ".join(attempt.files),
    }
    _print(f"attempt {attempt.id}", {key: value for key, value in record.items() if value})
    for title, part in _parts(attempt, attempt).items():
        _print(title, part)
    if not attempt.records_data:
        say("Its data is unknown, since an earlier release did not record it.")
    if everything:
        _print("wrote", attempt.wrote)
        _print("left out", attempt.left_out)
    return 0


def diff(one: Attempt, other: Attempt) -> int:
    """show how two attempts differ in config, code, data, libraries, machine and metrics"""
    say(f"- {one.id} {one.unit.name} ({one.status})\n+ {other.id} {other.unit.name} ({other.status})")
    for (title, ours), theirs in zip(_parts(one, other).items(), _parts(other, one).values(), strict=True):
        changes = {
            key: f"{ours.get(key, '(none)')} → {theirs.get(key, '(none)')}" for key in differing({**ours}, {**theirs})
        }
        if changes:
            _print(title, changes)
        elif ours or title not in ("facts", "upstream", "project"):
            say(f"{title}: {'the same' if ours else 'none on record'}")
        for name in conflicts(one.code, other.code) if title == "code" else []:
            texts = [stored_file(attempt, name).read_text("utf-8", "replace") for attempt in (one, other)]
            if "\0" not in "".join(texts):  # A compiled module has no lines to show.
                say(
                    "\n".join(
                        difflib.unified_diff(texts[0].splitlines(), texts[1].splitlines(), name, name, lineterm="")
                    )
                )
    return 0


def rerun(attempt: Attempt) -> int:
    """repeat an attempt from its stored config and code, and say whether the metrics are equal"""
    require(attempt.status is Status.SUCCEEDED, f"attempt {attempt.id} {attempt.status}: only a result can be repeated")
    from replab.launchers.execution.repeat import outcome, run_again  # It loads Hydra.

    again = run_again(attempt)
    say(f"The metrics are {outcome(attempt, again)}. No table changes; the repetition is attempt {again.id}.")
    before, now = _parts(attempt, again), _parts(again, attempt)
    for title in ("data", "libraries"):
        if changed := [name for name, version in before[title].items() if now[title].get(name, version) != version]:
            say(f"The repetition had other {title}: {abridged(changed)}")
    return int(bool(other_metrics(attempt, again)))


def _parts(attempt: Attempt, beside: Attempt) -> dict[str, Mapping[str, object]]:
    """Where either attempt did not record the libraries that it imported, all installed packages stand in."""
    environment = attempt.batch.environment
    hardware = {key: environment.get(key) for key in ("cpu", "cores", "gpus", "system", "python")}
    recorded = attempt is beside or all(a.records_data for a in (attempt, beside))
    commits = {"git commit": environment["project_commit"], "replab's commit": environment["git_commit"]}
    return {
        "config": flatten(attempt.unit.config),
        "project": {key: commit for key, commit in commits.items() if commit not in ("", "unknown")},
        "code": {name: _meaning(file, beside.code.get(name, file)) for name, file in attempt.code.items()},
        "data": attempt.data,
        "libraries": attempt.libraries if recorded else environment["packages"],
        "upstream": {name: f"{up['study']} {up['attempt_id']}" for name, up in attempt.unit.upstream.items()},
        "machine": {key: value for key, value in (hardware | attempt.machine).items() if value},
        "facts": attempt.facts,
        "metrics": attempt.metrics,
    }


def _meaning(file: dict[str, str], beside: dict[str, str]) -> str:
    """Its fingerprint, with that of its docstrings where only they tell it from the other version."""
    if "text" in file:
        return file["text"]
    only_docstrings = file["fingerprint"] == beside["fingerprint"] and not same_meaning(file, beside)
    return f"{file['fingerprint']} with docstrings {file['docstrings']}" if only_docstrings else file["fingerprint"]


def _print(title: str, values: Mapping[str, object]) -> None:
    if values:
        say(title, style="bold")
        width = max(map(len, values))
        say("\n".join(f"  {key:{width}}  {value}" for key, value in values.items()))


def _found(args: argparse.Namespace) -> list[Attempt]:
    studies = map(Evidence, StudyFolder.all_in(args.output_dir.expanduser(), args.study))
    every = [a for evidence in studies for batch in evidence.all_batches for a in batch.attempts.values()]
    found = []
    for prefix in args.ids:
        matches = [attempt for attempt in every if attempt.id.startswith(prefix.lower())]
        require(matches, f"no attempt's id starts with {prefix}; training_runs.csv lists them as attempt_id")
        named = abridged(attempt.id for attempt in matches)
        require(len(matches) == 1, f"{len(matches)} attempts' ids start with {prefix!r}: {named}")
        found += matches
    return found
