"""A key that a study gains with a default, or begins to ignore, does not make new units of the stored ones."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from replab.launchers.evidence.store import Evidence
from replab.launchers.model.config import Config, differing, flatten
from replab.launchers.model.errors import InputError
from replab.launchers.model.sweep import Sweep
from replab.launchers.model.units import ENV_SET, Cell, Unit


def with_new_defaults(sweep: Sweep, evidence: Evidence) -> Sweep:
    """Gives a cell the identity of the stored one that differs only in such keys. Its results are then outdated."""
    fresh = [cell for cell in sweep.cells if cell.id not in evidence.cells]
    if not fresh or not evidence.cells:
        return sweep
    taken = {cell.id for cell in sweep.cells}
    stored = StoredCells(evidence.cells.values())
    adopted = {}
    for cell in fresh:
        for other in sorted(stored.like(cell), key=lambda other: _preference(other, cell), reverse=True):
            if other.id not in taken and _has_become(other, cell, sweep, evidence):
                adopted[cell] = replace(cell, stored_as=other.identity, added=[*_absent(cell.settings, other.identity)])
                taken.add(other.id)
                break
    return sweep.with_cells(adopted, evidence.cells.values()) if adopted else sweep


def twins_of(cells: Collection[Cell], evidence: Evidence) -> list[Unit]:
    """The stored units that only an ignored key tells from these cells' own, and that would so count twice."""
    stored = StoredCells(evidence.cells.values() if cells else ())
    ids = set()
    for cell in cells:
        keys = evidence.cells[cell.id].texts.keys()
        ids |= {other.id for other in stored.like(cell) if other.id != cell.id and other.texts.keys() == keys}
    return [unit for unit in evidence.units() if unit.cell.id in ids and unit.exploratory] if ids else []


class StoredCells:
    def __init__(self, cells: Iterable[Cell]) -> None:
        self._by_keys: dict[frozenset[str], list[Cell]] = defaultdict(list)
        for cell in cells:
            self._by_keys[frozenset(cell.texts)].append(cell)
        self._indexes: dict[object, dict[tuple[str, ...], list[Cell]]] = {}

    def like(self, cell: Cell) -> Iterator[Cell]:
        """Those that agree with a cell on every key of theirs which it does not ignore, the latest last."""
        ignored = flatten(cell.resources).keys()
        for keys, cells in self._by_keys.items():
            lost, gained = keys - cell.texts.keys(), cell.texts.keys() - keys
            if lost <= ignored and not any(key.startswith(ENV_SET) for key in gained):
                shared = tuple(sorted(keys - lost))
                if (keys, shared) not in self._indexes:
                    self._indexes[keys, shared] = _by_values(cells, shared)
                yield from self._indexes[keys, shared].get(tuple(cell.texts[key] for key in shared), [])


def _by_values(cells: list[Cell], keys: tuple[str, ...]) -> dict[tuple[str, ...], list[Cell]]:
    found = defaultdict(list)
    for cell in cells:
        found[tuple(cell.texts[key] for key in keys)].append(cell)
    return found


def _preference(stored: Cell, cell: Cell) -> tuple[bool, bool, bool]:
    """First comes the very same cell, then a protocol's, then one that had the values which are ignored now."""
    settings, ignored = flatten(stored.settings), flatten(cell.resources)
    same_values = all(settings[key] == value for key, value in ignored.items() if key in settings)
    return stored.settings == cell.settings, bool(stored.standing.cohorts), same_values


def _has_become(stored: Cell, cell: Cell, sweep: Sweep, evidence: Evidence) -> bool:
    """Whether the overrides that gave the stored cell now give the new keys this cell's values."""
    if not (gained := list(_absent(cell.settings, stored.settings))):
        return stored.settings == cell.settings or bool(stored.texts.keys() - cell.texts.keys())
    attempt = next((attempt for attempt in reversed(evidence.attempts) if attempt.unit.cell.id == stored.id), None)
    if not (attempt and attempt.batch.plan.source and sweep.settings_of):
        return False
    try:
        now = sweep.settings_of(attempt.unit.overrides)
    except InputError:
        return False
    differences = differing(flatten(now), flatten(cell.settings))
    return set(gained) <= set(_absent(now, stored.settings)) and all(key in stored.texts for key in differences)


def _absent(config: Config, other: Config, prefix: str = "") -> Iterator[str]:
    """The topmost keys that the other config lacks."""
    for key, value in config.items():
        if key not in other:
            yield f"{prefix}{key}"
        elif isinstance(value, Mapping) and isinstance(other[key], Mapping):
            yield from _absent(dict(value), other[key], f"{prefix}{key}.")
