"""Stored units keep their identity, also where the same command would get another one today."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from replab.launchers.evidence.plan import Plan
from replab.launchers.model.config import differing, flatten
from replab.launchers.model.sweep import Sweep
from replab.launchers.model.units import PLACEMENT, Cell
from replab.launchers.terminal import say

#: Format 3 took a variable for a secret if its name, or that of a key which read it, ended in one of these words.
SECRET_WORD = re.compile("key|token|secret|passwd|passphrase|credentials?|.*password|.*apikey")


def hidden_in_format_3(readers: Mapping[str, Sequence[str]]) -> set[str]:
    """`readers` has each variable's own name, and the keys that read it."""
    return {variable for variable, names in readers.items() if any(map(_was_secret, names))}


def _was_secret(name: str) -> bool:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*", name)
    return bool(words and SECRET_WORD.fullmatch(words[-1].lower()))


def stored_identities(sweep: Sweep, plans: Sequence[Plan], as_in_format_1: Callable[[Cell], Cell]) -> dict[Cell, Cell]:
    """For each of a sweep's cells that these plans hold under another identity, the cell with that one."""
    stored = _with_fewer_keys(as_in_format_1, sweep, [plan for plan in plans if plan.format == 1])
    second, third = ({cell.id: cell for plan in plans if plan.format == n for cell in plan.cells} for n in (2, 3))
    for cell in sweep.cells:
        former = sweep.former.get(cell.id, {})
        if 3 in former and former[3].id in third:
            stored[cell] = former[3]
        # In format 2, an identity held absolute paths and secrets as they were, and nothing of `env_set`.
        old = former.get(2, cell)
        if old.id in second and _variables(second[old.id]) == _variables(cell):
            stored[cell] = old
        elif old.id in second and old is cell:  # The stored units ran with variables that their identity did not show.
            stored[cell] = replace(cell, implied=cell.implied | {"hydra.job.env_set": None})
    return stored


def _variables(cell: Cell) -> dict[str, str]:
    variables = cell.delivery.variables
    return {name: value for name, value in variables.items() if name != PLACEMENT and not _was_secret(name)}


def _with_fewer_keys(as_in_format_1: Callable[[Cell], Cell], sweep: Sweep, plans: list[Plan]) -> dict[Cell, Cell]:
    """Format 1 kept no value of some keys. A cell is the stored one if both commands said the same of those."""
    commands: dict[str, list[str]] = {}
    for plan in plans:
        for cell in plan.cells:
            commands.setdefault(cell.id, []).append(plan.command)
    formerly = {cell: as_in_format_1(cell) for cell in sweep.cells} if commands else {}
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
