"""Repeats some of a bundle's units, from the bundle's own code."""

import contextlib
import itertools
import json
import re
from collections.abc import Sequence
from pathlib import Path

from replab.analysis.bundle.data import DATA, Input, locate
from replab.analysis.bundle.redaction import NAME, PATH, SECRET
from replab.launchers.evidence.batch import Attempt, Status
from replab.launchers.evidence.store import Evidence
from replab.launchers.execution.repeat import outcome, run_again
from replab.launchers.model.config import without
from replab.launchers.model.errors import require
from replab.launchers.provenance import machine
from replab.launchers.provenance.recorder import stored_in
from replab.launchers.provenance.tree import digests
from replab.launchers.provenance.versions import other_metrics
from replab.launchers.terminal import say
from replab.launchers.terminal.lists import abridged

#: Bundles of release 2f69128 have `<token>` in a secret's place.
REDACTED = re.compile(f"{PATH}\\w+>|{SECRET}\\d+>|{NAME}|<token>")


def rerun(evidence: Evidence, count: int, inputs: Sequence[Input], data: Path | None) -> bool:
    """Returns whether any unit gave other metrics, where no other kind of machine could explain it."""
    in_turn = [attempt for turn in itertools.zip_longest(*evidence.results.values()) for attempt in turn if attempt]
    require(in_turn, "the bundle has no result to repeat")
    say(f"Running the bundle's own code, with your rights, to repeat {len(in_turn[:count])} units.", style="bold")
    folders = [(evidence.folder.output_dir / DATA).absolute(), data or Path.cwd()]
    obstacles: dict[str, str] = {}
    repeated, unexplained = 0, False
    for attempt in (a for a in in_turn if repeated < count and a.unit.cell.id not in obstacles):
        places, missing = locate(attempt, inputs, folders, data)
        if obstacle := _obstacle(attempt, missing):
            obstacles[attempt.unit.cell.id] = obstacle
            say(f"{attempt.unit.name} cannot be repeated: {obstacle}")
            continue
        redacted = _take_code_as_it_is(attempt)
        with contextlib.chdir(folders[1]):  # Where no data is on record, a unit reads what lies there.
            again = run_again(attempt, places if attempt.records_data else None)
        if again.status is not Status.SUCCEEDED and (redacted or attempt.unit.cell.delivery.secrets):
            lacks = ", ".join([*redacted, *attempt.unit.cell.delivery.secrets])
            obstacles[attempt.unit.cell.id] = f"it failed ({again.cause}), and may need what the bundle hides: {lacks}"
            say(f"{attempt.unit.name} cannot be repeated: {obstacles[attempt.unit.cell.id]}")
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


def _obstacle(attempt: Attempt, missing: Sequence[str]) -> str:
    if (source := attempt.batch.plan.source) and source.loader.startswith("replab.studies.notebook"):
        return "its study was defined in a notebook or in a calling script, and a bundle holds no pickle of it"
    names = abridged(missing)
    return names and f"it read {names}, and that version is not here. Name the folder that has it with --data DIR"


def _take_code_as_it_is(attempt: Attempt) -> list[str]:
    """Redacted code has lost its recorded fingerprint. Returns what is redacted in the code and the settings."""
    stored = stored_in(attempt.batch.folder.parent)
    settings = json.dumps([attempt.unit.config, without(attempt.unit.cell.resources, ["hydra"])])
    found = [f"{text} in its settings" for text in REDACTED.findall(settings)]
    for name, file in attempt.code.items():
        content = stored[file["sha256"]].read_bytes() if file["sha256"] in stored else b""
        if replaced := REDACTED.findall(content.decode(errors="replace")):
            file["fingerprint"] = digests(content, name)["fingerprint"]
            found += [f"{text} in {name}" for text in replaced]
    return list(dict.fromkeys(found))
