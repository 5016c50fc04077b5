"""Stored units keep their identity, also where the same command would get another one today."""

import shlex
from collections import Counter
from dataclasses import replace

from replab.launchers.evidence import formats
from replab.launchers.evidence.plan import Plan
from replab.launchers.evidence.store import Evidence
from replab.launchers.model.config import differing, flatten
from replab.launchers.model.secrets import is_secret
from replab.launchers.model.sweep import Sweep
from replab.launchers.model.units import Cell
from replab.launchers.planning.identity import PLACEMENT
from replab.launchers.planning.study import BaseStudy
from replab.launchers.terminal import say


def with_stored_identities(study: BaseStudy, sweep: Sweep, evidence: Evidence) -> Sweep:
    plans = [batch.plan for batch in evidence.batches]
    stored = _with_fewer_keys(study, sweep, [plan for plan in plans if formats.identity_lacks_keys(plan.format)])
    earlier = {cell.id: cell for plan in plans if formats.identity_has_places(plan.format) for cell in plan.cells}
    for cell in sweep.cells:
        old = sweep.former.get(cell.id, cell)
        if old.id not in earlier:
            continue
        if _variables(earlier[old.id]) == _variables(cell):
            stored[cell] = old
        elif old is cell:  # The stored units ran with variables that their identity did not show.
            stored[cell] = replace(cell, implied=cell.implied | {"hydra.job.env_set": None})
    return sweep.with_cells(stored, evidence.cells.values())


def _variables(cell: Cell) -> dict[str, str]:
    return {name: value for name, value in cell.delivery.variables.items() if name != PLACEMENT and not is_secret(name)}


def _with_fewer_keys(study: BaseStudy, sweep: Sweep, plans: list[Plan]) -> dict[Cell, Cell]:
    """These plans kept no value of some keys. A cell is the stored one if both commands said the same of those."""
    commands: dict[str, list[str]] = {}
    for plan in plans:
        for cell in plan.cells:
            commands.setdefault(cell.id, []).append(plan.command)
    formerly = {cell: study.as_in_format_1(cell) for cell in sweep.cells} if commands else {}
    sharing = Counter(old.id for old in formerly.values())
    stored: dict[Cell, Cell] = {}
    lacking: set[str] = set()
    for cell, old in formerly.items():
        keys = differing(flatten(cell.settings), flatten(old.settings))
        said = {_said(keys, typed) for typed in (sweep.command, *commands.get(old.id, []))}
        if keys and old.id in commands and sharing[old.id] == len(said) == 1:
            stored[cell] = old
            lacking.update(keys)
    if stored:
        say(f"{len(stored)} cells go on as the first release stored them, without {', '.join(sorted(lacking))}")
    return stored


def _said(keys: list[str], command: str) -> frozenset[str]:
    named = {word: word.lstrip("+~").partition("=")[0] for word in shlex.split(command)}
    return frozenset(word for word, name in named.items() if any(f"{key}.".startswith(f"{name}.") for key in keys))
