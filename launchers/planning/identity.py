"""Units that format 1 stored keep their identity, though it lacked keys that are part of it now."""

import shlex
from collections import Counter
from dataclasses import replace

from replab.launchers.evidence.store import Evidence
from replab.launchers.planning.planner import Sweep
from replab.launchers.study import Study
from replab.launchers.terminal import say
from replab.launchers.units import Cell, Unit, differing, flatten


def with_stored_identities(study: Study, sweep: Sweep, evidence: Evidence, command: str) -> Sweep:
    """Format 1 kept no value of such a key. A cell is the stored one if both commands said the same of those keys."""
    commands: dict[str, list[str]] = {}
    for plan in (batch.plan for batch in evidence.batches if batch.plan.format == 1):
        for cell in plan.cells:
            commands.setdefault(cell.id, []).append(plan.command)
    formerly = {cell: study.as_in_format_1(cell) for cell in {unit.cell for unit in sweep.units}} if commands else {}
    sharing = Counter(old.id for old in formerly.values())
    stored: dict[Cell, Cell] = {}
    lacking: set[str] = set()
    for cell, old in formerly.items():
        keys = differing(flatten(cell.settings), flatten(old.settings))
        said = {_said(keys, typed) for typed in (command, *commands.get(old.id, []))}
        if keys and old.id in commands and sharing[old.id] == len(said) == 1:
            stored[cell] = old
            lacking.update(keys)
    if stored:
        say(f"{len(stored)} cells go on as the first release stored them, without {', '.join(sorted(lacking))}")
    return replace(sweep, units=[Unit(stored[u.cell], u.seed) if u.cell in stored else u for u in sweep.units])


def _said(keys: list[str], command: str) -> frozenset[str]:
    named = {word: word.lstrip("+~").partition("=")[0] for word in shlex.split(command)}
    return frozenset(word for word, name in named.items() if any(f"{key}.".startswith(f"{name}.") for key in keys))
