"""Units that format 1 stored keep their identity, though it lacked the keys that a study left out."""

import shlex
from collections import Counter
from dataclasses import replace

from replab.launchers.evidence.store import Evidence
from replab.launchers.planning.planner import Sweep
from replab.launchers.units import Cell, Unit, fingerprint


def with_stored_identities(sweep: Sweep, evidence: Evidence, command: str) -> Sweep:
    """Format 1 kept no value of such a key. A cell is the stored one if both commands said the same of those keys."""
    commands: dict[str, list[str]] = {}
    for plan in (batch.plan for batch in evidence.batches if batch.plan.format == 1):
        for cell in plan.cells:
            commands.setdefault(cell.id, []).append(plan.command)
    bare = {cell: fingerprint(cell.config)[:16] for cell in {unit.cell for unit in sweep.units} if cell.implied}
    sharing = Counter(bare.values())
    stored = {
        cell: replace(cell, implied={})
        for cell, key in bare.items()
        if key in commands
        and sharing[key] == 1
        and all(_said(cell, old) == _said(cell, command) for old in commands[key])
    }
    return replace(sweep, units=[Unit(stored[u.cell], u.seed) if u.cell in stored else u for u in sweep.units])


def _said(cell: Cell, command: str) -> set[str]:
    named = {word: word.lstrip("+~").partition("=")[0] for word in shlex.split(command)}
    return {word for word, name in named.items() if any(f"{key}.".startswith(f"{name}.") for key in cell.implied)}
