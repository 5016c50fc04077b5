"""A cell's identity: all that can change a result, and neither secrets nor the place where the project lies."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from replab.launchers.model.config import Config, differing, flatten, map_text
from replab.launchers.model.secrets import concealed, concealed_override, is_secret, placeholder
from replab.launchers.model.units import ENV_SET, Cell, Unit, name_cells, with_cells
from replab.launchers.model.values import TAG, entries
from replab.launchers.planning.study import BaseStudy

#: In an identity, this stands for the project's folder.
PROJECT = "<project>"
PROJECT_MARKERS = (".git", ".project-root", "pyproject.toml", "setup.py")
#: It says which GPU a unit gets, and not what it computes.
PLACEMENT = "CUDA_VISIBLE_DEVICES"


def identified(
    study: BaseStudy, cell: Cell, written: Config, variables: Mapping[str, str], former: dict[str, Cell]
) -> Cell:
    """Completes a cell that a study has planned.

    `written` is its config before interpolation, and `variables` its `env_set`. If earlier releases gave the cell
    another identity, that one is entered in `former`.
    """
    cell = replace(cell, implied=cell.implied | {"script flags": " ".join(study.flags)}) if study.flags else cell
    secrets = _secrets(written, variables)
    os.environ.update(secrets)  # Units inherit them, so no plan has to hold them.
    hide = partial(concealed, secrets=secrets)
    root = _project_of(study)

    def portable(text: str) -> str:
        return re.sub(rf"(?<![\w/.-]){re.escape(root)}(?![^/])", PROJECT, hide(text)) if root else hide(text)

    old = replace(cell, resources=map_text(cell.resources, hide)).delivering(
        exact=map_text(cell.delivery.exact, hide),
        variables={
            name: placeholder(name) if name in secrets else hide(v) for name, v in cell.delivery.variables.items()
        },
        secrets=sorted(secrets),
    )
    counted = {ENV_SET + name: value for name, value in variables.items() if name not in (PLACEMENT, *secrets)}
    new = replace(old, config=map_text(cell.config, portable), implied=map_text(cell.implied | counted, portable))
    if new.delivery.exact is None and new.config != cell.config:
        new = new.delivering(exact=map_text(cell.config, hide))
    old, new = _with_standing(study, old), _with_standing(study, new)
    if len(old.standing.differs) < len(new.standing.differs):  # The lock is from an earlier release.
        new = _with_standing(study, replace(old, implied=old.implied | counted))
    if old.id != new.id:
        former[new.id] = replace(old, standing=new.standing)
    return new


def stored_overrides(overrides: Iterable[str]) -> list[str]:
    return list(map(concealed_override, overrides))


def told_apart(units: list[Unit]) -> list[Unit]:
    """Units of one identity that would get different configs, as with keys in another order, become two units."""
    forms: dict[str, dict[str, Cell]] = defaultdict(dict)
    given = {cell: _as_given(cell) for cell in dict.fromkeys(unit.cell for unit in units)}
    for unit in units:
        forms[unit.id].setdefault(str(given[unit.cell]), unit.cell)
    marked: dict[Cell, Cell] = {}
    for first, *others in map(dict.values, forms.values()):
        keys = {key for other in others for key in differing(given[first], given[other])}
        for cell in (first, *others) if keys else ():
            marks = {f"{key} (as composed)": given[cell].get(key) for key in keys}
            marked[cell] = replace(cell, implied=cell.implied | marks)
    shared: dict[str, Cell] = {}
    cells = {cell: shared.setdefault(marked.get(cell, cell).id, marked.get(cell, cell)) for cell in given}
    return with_cells(with_cells(units, cells), name_cells(shared.values()))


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


def _with_standing(study: BaseStudy, cell: Cell) -> Cell:
    lock = study.registration
    return replace(cell, standing=lock.standing(cell.settings, study.arm_of(cell))) if lock else cell


def _secrets(written: Config, variables: Mapping[str, str]) -> dict[str, str]:
    """The environment variables that hold a secret, by their own name or by that of a key which reads them."""
    texts: dict[str, Any] = flatten(written)
    read = [(key, name) for key, value in texts.items() for name in re.findall(r"\$\{oc\.env:\s*(\w+)", str(value))]
    found = {name: os.environ[name] for key, name in read if name in os.environ and (is_secret(key) or is_secret(name))}
    return found | {name: value for name, value in variables.items() if is_secret(name)}


@lru_cache(maxsize=4)
def _project_of(study: BaseStudy) -> str:
    """The folder that a script's project lies in. A packaged study has none."""
    if not (source := study.source()).script:
        return ""
    home = Path(source.path[0])
    marked = (folder for folder in (home, *home.parents) if any((folder / name).exists() for name in PROJECT_MARKERS))
    root = next(marked, home)
    return str(root) if root.name else ""
