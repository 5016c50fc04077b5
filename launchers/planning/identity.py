"""A cell's identity: all that can change a result, and neither secrets nor the place where the project lies."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from replab.launchers.evidence.formats.identities import hidden_in_format_3
from replab.launchers.model import secrets
from replab.launchers.model.config import Config, differing, flatten, map_text
from replab.launchers.model.secrets import Secrecy
from replab.launchers.model.units import ENV_SET, PLACEMENT, Cell, Unit, name_cells, with_cells
from replab.launchers.model.values import TAG, entries
from replab.launchers.planning.study import BaseStudy

#: In an identity, this stands for the project's folder.
PROJECT = "<project>"
PROJECT_MARKERS = (".git", ".project-root", "pyproject.toml", "setup.py")


class Identities:
    """Completes the cells that one study plans."""

    def __init__(self, study: BaseStudy) -> None:
        self.study = study
        #: See the fields of `Sweep` with these names.
        self.former: dict[str, dict[int, Cell]] = {}
        self.secrets: dict[str, str] = {}

    def identified(self, cell: Cell, variables: Mapping[str, str], written: Config) -> Cell:
        """`variables` are the cell's `env_set`, and `written` is its config before interpolation."""
        if self.study.flags:
            cell = replace(cell, implied=cell.implied | {"script flags": " ".join(self.study.flags)})
        readers = _readers_of_variables(written, variables)
        values = {name: variables.get(name, os.environ.get(name, "")) for name in readers}
        found = {name: {secrets.secrecy(key, values[name]) for key in keys} for name, keys in readers.items()}
        hidden = {name: values[name] for name in found if found[name] != {Secrecy.PLAIN}}
        credentials = {name for name in found if Secrecy.CREDENTIAL in found[name]}
        self.secrets |= hidden

        cell = _without_secrets(cell, hidden)
        today = self._portable(cell, variables, hidden)
        if doubtful := sorted(hidden.keys() - credentials):
            hashes = {f"{name} (hidden)": secrets.fingerprint(name, hidden[name]) for name in doubtful}
            today = replace(today, implied=today.implied | hashes)
        former = {2: cell}
        # A unit whose identity hid a value that counts may have had any value, so it cannot stand for this one.
        if (by_name := hidden_in_format_3(readers)) <= credentials:
            former[3] = self._portable(cell, variables, {name: values[name] for name in by_name})
        former = {number: old for number, old in former.items() if old.settings != today.settings}
        today = self._with_standing(today, former, _counted(variables, hidden))
        if former:
            self.former[today.id] = {number: replace(old, standing=today.standing) for number, old in former.items()}
        return today

    def _portable(self, cell: Cell, variables: Mapping[str, str], hidden: Mapping[str, str]) -> Cell:
        """With the variables among its settings, and with neither those secrets nor the project's place in any."""

        def portable(text: str) -> str:
            text = secrets.concealed(text, hidden)
            if self._project and self._project in text:
                return re.sub(rf"(?<![\w/.-]){re.escape(self._project)}(?![^/])", PROJECT, text)
            return text

        implied = cell.implied | _counted(variables, hidden)
        changed = replace(cell, config=map_text(cell.config, portable), implied=map_text(implied, portable))
        if cell.delivery.exact is None and changed.config != cell.config:
            return changed.delivering(exact=map_text(cell.config, partial(secrets.concealed, secrets=hidden)))
        return changed

    def _with_standing(self, cell: Cell, former: Mapping[int, Cell], counted: Config) -> Cell:
        """Under a lock that holds one of its former identities, the cell keeps that one."""
        if not (lock := self.study.registration):
            return cell
        forms = [cell, *(replace(old, implied=counted | old.implied) for old in former.values())]
        placed = (replace(form, standing=lock.standing(form.settings, self.study.arm_of(form))) for form in forms)
        return min(placed, key=lambda form: len(form.standing.differs))

    @cached_property
    def _project(self) -> str:
        """The folder that a script's project lies in. A packaged study has none."""
        if not (source := self.study.source()).script:
            return ""
        home = Path(source.path[0])
        for folder in (home, *home.parents):
            if any((folder / name).exists() for name in PROJECT_MARKERS):
                home = folder
                break
        return str(home) if home.name else ""


def _readers_of_variables(written: Config, variables: Mapping[str, str]) -> dict[str, list[str]]:
    """Each environment variable that a config sets or reads, with its own name and the keys that read it."""
    readers = {name: [name] for name in variables}
    for key, value in flatten(written).items():
        for name in re.findall(r"\$\{oc\.env:\s*(\w+)", str(value)):
            if name in os.environ:
                readers.setdefault(name, [name]).append(key)
    return readers


def _counted(variables: Mapping[str, str], hidden: Mapping[str, str]) -> Config:
    return {ENV_SET + name: value for name, value in variables.items() if name not in (PLACEMENT, *hidden)}


def _without_secrets(cell: Cell, hidden: Mapping[str, str]) -> Cell:
    """With placeholders in all that its units are given."""
    if not hidden:
        return cell
    hide = partial(secrets.concealed, secrets=hidden)
    variables = {
        name: secrets.placeholder(name) if name in hidden else hide(value)
        for name, value in cell.delivery.variables.items()
    }
    cell = replace(cell, resources=map_text(cell.resources, hide))
    return cell.delivering(exact=map_text(cell.delivery.exact, hide), variables=variables, secrets=sorted(hidden))


def stored_overrides(overrides: Iterable[str]) -> list[str]:
    return list(map(secrets.concealed_override, overrides))


def told_apart(units: list[Unit]) -> list[Unit]:
    """Units of one identity that would get different configs, as with keys in another order, become two units."""
    cells = list(dict.fromkeys(unit.cell for unit in units))
    rivals: dict[tuple[str, int], dict[Cell, None]] = defaultdict(dict)
    for unit in units:
        rivals[unit.cell.id, unit.seed][unit.cell] = None
    marked: dict[Cell, Cell] = {}
    for group in {tuple(group) for group in rivals.values() if len(group) > 1}:
        first, *others = given = list(map(_as_given, group))
        keys = sorted({key for other in others for key in differing(first, other)})
        for cell, parts in zip(group, given, strict=True):
            if keys:
                marks = {f"{key} (as composed)": parts.get(key) for key in keys}
                marked[cell] = replace(cell, implied=cell.implied | marks)
    shared: dict[str, Cell] = {}
    merged = {cell: shared.setdefault(marked.get(cell, cell).id, marked.get(cell, cell)) for cell in cells}
    return with_cells(with_cells(units, merged), name_cells(shared.values()))


def _as_given(cell: Cell) -> dict[str, str]:
    exact = entries(cell.delivery.exact) if isinstance(cell.delivery.exact, dict) else cell.config
    return dict(_parts(exact | {"hydra": cell.hydra} | cell.resources))


def _parts(config: Config, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each value by its dotted key, so that a mark holds no more than what differs. A dict is its keys, in order."""
    for key, value in config.items():
        is_nested = isinstance(value, dict) and TAG not in value
        yield f"{prefix}{key}", repr(list(value) if is_nested else value)
        if is_nested:
            yield from _parts(value, f"{prefix}{key}.")
