"""Repeats some of a bundle's units, from the bundle's own code."""

import contextlib
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from replab.analysis.bundle.data import DATA, Listed, locate
from replab.analysis.bundle.redaction import NAME, PATH, SECRET
from replab.analysis.verdicts import judging
from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.store import Evidence
from replab.launchers.execution.repeat import outcome, run_again
from replab.launchers.model.attempt import Status
from replab.launchers.model.config import without
from replab.launchers.model.errors import InputError, require
from replab.launchers.provenance import machine
from replab.launchers.provenance.stored_code import stored_in
from replab.launchers.provenance.tree import digests
from replab.launchers.provenance.versions import other_metrics
from replab.launchers.terminal import say
from replab.launchers.terminal.lists import abridged

#: Some stored bundles have `<token>` in a secret's place.
REDACTED = re.compile(f"{PATH}\\w+>|{SECRET}\\d+>|{NAME}|<token>")


def rerun(evidence: Evidence, count: int, inputs: Sequence[Listed], data: Path | None) -> bool:
    """Returns whether any unit gave other metrics, where no other kind of machine could explain it."""
    attempts = in_order(evidence)
    require(attempts, "the bundle has no result to repeat")
    say(f"Running the bundle's own code, with your rights, to repeat {len(attempts[:count])} units.", style="bold")
    obstacles: dict[str, str] = {}
    repeated, unexplained = 0, False
    for attempt in attempts:
        if repeated == count or attempt.unit.cell.id in obstacles:
            continue
        redacted = _take_code_as_it_is(attempt)
        try:
            again = _repeat(attempt, redacted, inputs, data)
        except InputError as obstacle:
            obstacles[attempt.unit.cell.id] = str(obstacle)
            say(f"{attempt.unit.name} cannot be repeated: {obstacle}")
            continue
        repeated += 1
        say(f"{attempt.unit.name}: {outcome(attempt, again)}")
        elsewhere = again.status is Status.SUCCEEDED and machine.differences(attempt.machine, again.machine)
        if other_metrics(attempt, again) and not elsewhere:
            unexplained = True
            if redacted:
                say(f"  It ran with something redacted, which may be the cause: {', '.join(redacted)}")
    require(repeated, f"no unit could be repeated: {next(iter(obstacles.values()), '')}")
    return unexplained


def in_order(evidence: Evidence) -> list[Attempt]:
    """The results that verdicts rest on, then the protocol's others, and then the rest."""
    results = evidence.all_results
    decisive = [attempt for claim in judging.claims(evidence) for attempt in claim.attempts]
    decisive = [attempt for attempt in decisive if attempt.status is Status.SUCCEEDED]
    planned = [attempt for attempt in results if not attempt.unit.exploratory]
    ordered = [*_by_turns(decisive), *_by_turns(planned), *_by_turns(results)]
    return list({attempt.id: attempt for attempt in ordered}.values())


def _by_turns(attempts: Iterable[Attempt]) -> list[Attempt]:
    """One of each cell, then another of each, and so on."""
    cells: dict[str, list[Attempt]] = defaultdict(list)
    for attempt in dict.fromkeys(attempts):
        cells[attempt.unit.cell.id].append(attempt)
    return [attempt for turn in itertools.zip_longest(*cells.values()) for attempt in turn if attempt]


def _repeat(attempt: Attempt, redacted: list[str], inputs: Sequence[Listed], data: Path | None) -> Attempt:
    """Raises InputError if something is in the way that the bundle is not to blame for."""
    source, root = attempt.batch.plan.source, attempt.batch.folder.parents[3].absolute()
    is_pickled = source and source.loader.startswith("replab.studies.notebook")
    require(not is_pickled, "its study was defined in a notebook or a calling script, whose pickle no bundle holds")
    places, missing = locate(attempt, inputs, [root / DATA, data or Path.cwd()], data)
    advice = "Name the folder that has it with --data DIR"
    require(not missing, f"it read {abridged(missing)}, and that version is not here. {advice}")
    with contextlib.chdir(data or Path.cwd()):
        again = run_again(attempt, places)
    lacks = [*redacted, *attempt.unit.cell.delivery.secrets]
    if any(other["folder"] in again.cause for other in attempt.unit.upstream.values()):
        lacks.append("a file of the unit that it builds on, which the author can add with --with-files")
    if again.status is not Status.SUCCEEDED and lacks:
        raise InputError(f"it failed ({again.cause}), and may need what the bundle hides: {', '.join(lacks)}")
    return again


def _take_code_as_it_is(attempt: Attempt) -> list[str]:
    """Redacted code has lost its recorded fingerprint. Returns what is redacted in the code and the settings."""
    stored = stored_in(attempt.batch.folder.parent)
    settings = json.dumps([attempt.unit.config, without(attempt.unit.cell.resources, ["hydra"])])
    found = [f"{text} in its settings" for text in REDACTED.findall(settings)]
    for name, file in attempt.code.items():
        content = stored[file["sha256"]].read_bytes() if file["sha256"] in stored else b""
        if replaced := REDACTED.findall(content.decode(errors="replace")):
            file.update(digests(content, name), sha256=file["sha256"])
            found += [f"{text} in {name}" for text in replaced]
    return list(dict.fromkeys(found))
