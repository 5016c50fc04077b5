"""A protocol's arms, as the cells of a lock and as the units that it plans."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from replab.launchers.evidence.lock import fixed_by
from replab.launchers.model.config import Config, flatten
from replab.launchers.model.errors import InputError, require
from replab.launchers.model.sweep import Sweep
from replab.launchers.planning.overrides import Axis, as_text, parse
from replab.launchers.planning.planner import Planner, Setting, checked_seeds, product, seed_numbers, units_of
from replab.launchers.provenance.tree import Tree
from replab.launchers.registration.protocol import cohorts_of, read_protocol


def entry_of(planner: Planner) -> Config:
    study, cells = planner.study, Config()
    protocol = read_protocol(study.protocol_file)
    for name, arm in protocol["arms"].items():
        try:
            axes = arm_overrides(planner, arm)
            require("seed" not in axes, "the protocol's `seeds` are every arm's")
            overrides = [override for axis in axes.values() for override in axis.overrides()]
            cohorts = {key: arm_seeds(planner, overrides, seeds) for key, seeds in cohorts_of(protocol).items()}
            one, other = planner.units(overrides, [0, 1])
            require(one.cell.id == other.cell.id, "its config depends on the seed")
        except InputError as error:
            raise InputError(f"{study.protocol_file}: arms.{name}: {error}") from error
        settings = fixed_by(protocol, one.cell.settings)
        twin = next((other for other in cells if cells[other]["settings"] == settings), None)
        require(twin is None, f"{study.protocol_file}: the arms {twin} and {name} have the same config")
        cells[name] = {"settings": settings, "cohorts": cohorts}
    source = study.source()
    code = Tree.of(source).reached_from([source.file, *source.by_name])
    return json.loads(json.dumps({"protocol": protocol, "cells": cells, "code": code}))


def arm_overrides(planner: Planner, arm: Config) -> dict[str, Axis]:
    texts = {key: value if value in planner.choices(key) else as_text(value) for key, value in flatten(arm).items()}
    return parse([f"{key}={text}" for key, text in texts.items()])


def arm_seeds(planner: Planner, overrides: list[str], written: Any) -> list[int]:
    """The seeds that a protocol's `range`, `range(start,stop)`, number or list stands for."""
    if written == "range" or written in planner.choices("seed"):
        return [unit.seed for unit in planner.units([*overrides, f"seed={written}"], [])]
    seeds = written if isinstance(written, list) else seed_numbers(parse([f"seed={written}"])["seed"].values)
    return list(checked_seeds(seeds))


def protocol_sweep(planner: Planner, given: dict[str, Axis]) -> Sweep:
    """Every unit that the lock plans. `given` has the rest of the command line."""
    settings = list(_settings(planner, given))
    units = units_of(planner, settings)
    if outside := {key for unit in units for key in unit.differs}:
        raise InputError(f"experiment=protocol: {', '.join(sorted(outside))} would differ from the lock")
    return replace(planner.empty_sweep([overrides for overrides, _ in settings]), units=units)


def _settings(planner: Planner, given: dict[str, Axis]) -> Iterator[Setting]:
    study = planner.study
    require(study.protocol_file.exists(), f"experiment=protocol: there is no protocol {study.protocol_file}")
    if not (lock := study.registration):
        raise InputError(f"{study.protocol_file} is not locked yet, so nothing would count: run `replab lock` first")
    for name, arm in lock.protocol["arms"].items():
        cohorts = lock.last["cells"][name]["cohorts"]
        for overrides, seeds in product(arm_overrides(planner, arm) | given):
            yield overrides, seeds or sorted({seed for cohort in cohorts_of(lock.protocol) for seed in cohorts[cohort]})
