"""A key that a study gains with a default does not make new units of the stored ones."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from replab.launchers.evidence.store import Evidence
from replab.launchers.model.config import Config, differing, fingerprint, flatten, without
from replab.launchers.model.sweep import Sweep
from replab.launchers.model.units import ENV_SET, Unit
from replab.launchers.provenance.versions import Input, Kind, Versions, config_version


def with_new_defaults(sweep: Sweep, evidence: Evidence) -> Sweep:
    """Gives a cell the identity of the stored one that lacks only such keys. A spot check then has to confirm that."""
    fresh = {unit.cell: unit for unit in sweep.units if unit.cell.id not in evidence.cells}
    if not fresh or not evidence.cells:
        return sweep
    # Cells with the same keys lack the same ones, so one of each shape is enough to find them.
    identities = (without(cell.settings, cell.added) for cell in evidence.cells.values())
    shapes = {frozenset(flatten(identity)): identity for identity in identities}.values()
    commands, accepted = _history(evidence)
    taken, adopted = {cell.id for cell in sweep.cells}, {}
    for cell, unit in fresh.items():
        for added in filter(None, (list(_absent(cell.settings, shape)) for shape in shapes)):
            stored = fingerprint(without(cell.settings, added))[:16]
            if (
                stored not in evidence.cells
                or stored not in accepted
                or stored in taken
                or any(key.startswith(ENV_SET) for key in added)
            ):
                continue
            # A key that results have been counted under keeps that value, whatever its default is now.
            known, flat = accepted[stored], flatten(cell.settings)
            unknown = [key for key in flat if key not in known]
            same = not differing({key: flat[key] for key in known if key in flat}, known)
            if same and _at_default(unknown, unit, commands[stored]):
                adopted[cell] = replace(cell, added=added)
                taken.add(stored)
                break
    return sweep.with_cells(adopted, evidence.cells.values())


def _history(evidence: Evidence) -> tuple[dict[str, str], dict[str, Config]]:
    """For each cell: the commands that launched it, and all its settings that a launch or a check has accepted."""
    commands: dict[str, str] = defaultdict(str)
    accepted: dict[str, Config] = defaultdict(dict)
    checks = Versions(evidence).checks
    for batch in evidence.all_batches:
        for cell in batch.plan.cells:
            if not batch.plan.source:
                continue  # No check could confirm it, since its code is not on record.
            commands[cell.id] += batch.plan.command
            passed = (check.new[Input(Kind.CONFIG, cell.id)] for check in checks.get(cell.id, []))
            if not batch.plan.repeats or config_version(cell) in passed:
                accepted[cell.id] |= flatten(cell.settings)
    return commands, accepted


def _absent(config: Config, other: Config, prefix: str = "") -> Iterator[str]:
    """The topmost keys that the other config lacks."""
    for key, value in config.items():
        if key not in other:
            yield f"{prefix}{key}"
        elif isinstance(value, Mapping) and isinstance(other[key], Mapping):
            yield from _absent(dict(value), other[key], f"{prefix}{key}.")


def _at_default(keys: list[str], unit: Unit, stored_commands: str) -> bool:
    """Whether no override gave those keys their values, by their names or through a config group that is new."""
    flat = flatten(unit.config)
    for override in unit.overrides if keys else ():
        name, _, value = override.lstrip("+~").partition("=")
        if name in keys or (name not in flat and value not in stored_commands):
            return False
    return True
