"""A protocol's arms, as the cells of a lock and as the units that it plans."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from replab.launchers.evidence.lock import Lock, fixed_by, settings_key, variants_of
from replab.launchers.model.config import Config, differing, flatten, without
from replab.launchers.model.errors import InputError, require
from replab.launchers.model.protocol import Entry, LockedArm, Protocol, TaskValue, Trial, arms_on_tasks, tasks_of
from replab.launchers.model.sweep import Sweep
from replab.launchers.model.units import Cell
from replab.launchers.planning import spaces
from replab.launchers.planning.overrides import MAX_UNITS, Axis, as_text, parse
from replab.launchers.planning.planner import Planner, Setting, checked_seeds, distinct, product, seed_numbers
from replab.launchers.provenance.tree import Tree
from replab.launchers.registration.locking import how_to_amend, typed_name
from replab.launchers.registration.protocol import cohorts_of, read_protocol
from replab.launchers.terminal.lists import abridged

#: An arm on its task, by its name in the lock, then the values of its tuned keys, and its seeds.
Part = tuple[str, Config, Sequence[int]]


def entry_of(planner: Planner, data_of: Callable[[list[Cell]], dict[str, str]] = lambda _: {}) -> Entry:
    """What a lock would hold of the study as it is now. `data_of` finds the data that is known of the arms' cells."""
    study, cells, names = planner.study, dict[str, LockedArm](), dict[object, str]()
    protocol, planned = read_protocol(study.protocol_file), list[Cell]()
    for name, (arm, task) in arms_on_tasks(protocol).items():
        try:
            cells[name] = _locked_arm(planner, protocol, arm, task, planned)
        except InputError as error:
            raise InputError(f"{study.protocol_file}: the arm {name}: {error}") from error
        twin = names.setdefault(tuple(map(settings_key, variants_of(cells[name]))), name)
        require(twin == name, f"{study.protocol_file}: the arms {twin} and {name} have the same config")
    source = study.source()
    named = {name for cell in planned for name in study.files_named_by(cell)}
    code = Tree.of(source).reached_from([source.file, *source.by_name, *named])
    return json.loads(json.dumps({"protocol": protocol, "cells": cells, "code": code, "data": data_of(planned)}))


def _locked_arm(
    planner: Planner, protocol: Protocol, arm: str, task: TaskValue | None, planned: list[Cell]
) -> LockedArm:
    """Each cell that it composes is added to `planned`."""

    def overrides(values: Config) -> list[str]:
        axes = _axes(planner, protocol, arm, task, values)
        require("seed" not in axes, "it fixes `seed`, but every arm runs on the protocol's `seeds`")
        return [override for axis in axes.values() for override in axis.overrides()]

    def settings(values: Config) -> Config:
        one, other = planner.units(overrides(values), [0, 1])
        require(one.cell.id == other.cell.id, "its config depends on the seed")
        planned.append(one.cell)
        return fixed_by(protocol, one.cell.settings)

    tuned = "tuning" in protocol and arm in protocol["tuning"]["spaces"]
    drawn = _drawn(planner.study.registration, protocol, arm) if tuned else [{}]
    cohorts = {key: _seeds(planner, overrides(drawn[0]), seeds) for key, seeds in cohorts_of(protocol).items()}
    for seeds in cohorts.values():
        looks = protocol.get("looks", [len(seeds)])
        require(looks[-1] == len(seeds), f"looks={looks} must end at all its seeds, which are {len(seeds)}")
    if not tuned:
        return {"settings": settings({}), "cohorts": cohorts}

    tuning_seeds = _seeds(planner, overrides(drawn[0]), protocol["tuning"]["seeds"])
    shared = [str(seed) for seed in tuning_seeds if any(seed in seeds for seeds in cohorts.values())]
    require(not shared, f"tuning.seeds and seeds share {abridged(shared)}: a test on the seeds of its tuning is biased")
    units = _trial_count(protocol) * len(tuning_seeds)
    require(units <= MAX_UNITS, f"tuning has {units:,} units, and is limited to {MAX_UNITS:,}")
    trials: list[Trial] = [{"values": values, "settings": settings(values)} for values in drawn]
    first, *others = (flatten(trial["settings"]) for trial in trials)
    varying = {key for other in others for key in differing(first, other)}
    require(varying or not others, f"its tuned keys ({', '.join(drawn[0])}) change nothing that a result depends on")
    return {
        "settings": without(trials[0]["settings"], {*varying, *(key.lstrip("+") for key in drawn[0])}),
        "cohorts": cohorts,
        "space": spaces.read_space(protocol["tuning"]["spaces"][arm]),
        "trials": trials,
        "tuning_seeds": tuning_seeds,
    }


def _drawn(old: Lock | None, protocol: Protocol, arm: str) -> list[Config]:
    """Trials that are locked already are never drawn again, because another SciPy might draw others."""
    count, space = protocol["tuning"]["trials"], spaces.read_space(protocol["tuning"]["spaces"][arm])
    total = _trial_count(protocol)
    require(total <= MAX_UNITS, f"tuning has {total:,} trials on all arms and tasks, and is limited to {MAX_UNITS:,}")
    for locked in old.last["cells"].values() if old else []:
        if locked.get("space") == space and len(locked["trials"]) == count:
            return [trial["values"] for trial in locked["trials"]]
    return spaces.draw(space, count)


def _trial_count(protocol: Protocol) -> int:
    return protocol["tuning"]["trials"] * len(protocol["tuning"]["spaces"]) * len(tasks_of(protocol))


def _axes(planner: Planner, protocol: Protocol, arm: str, task: TaskValue | None, values: Config) -> dict[str, Axis]:
    written = flatten(protocol["arms"][arm]) | dict.fromkeys(protocol.get("tasks", {}), task) | values
    texts = {key: value if value in planner.choices(key) else as_text(value) for key, value in written.items()}
    return parse([f"{key}={text}" for key, text in texts.items()])


def _seeds(planner: Planner, overrides: list[str], written: Any) -> list[int]:
    """The seeds that a protocol's `range`, `range(start,stop)`, number or list stands for."""
    if written == "range" or written in planner.choices("seed"):
        return [unit.seed for unit in planner.units([*overrides, f"seed={written}"], [])]
    seeds = written if isinstance(written, list) else seed_numbers(parse([f"seed={written}"])["seed"].values)
    return list(checked_seeds(seeds))


def lock_of(planner: Planner) -> Lock:
    study = planner.study
    require(study.protocol_file.exists(), f"there is no protocol: write one as {study.protocol_file}")
    if not study.registration:
        raise InputError(f"{study.protocol_file} is not locked yet: run `replab lock {typed_name(study)}` first")
    return study.registration


def trial_parts(lock: Lock) -> list[Part]:
    arms = lock.last["cells"].items()
    return [(name, trial["values"], arm["tuning_seeds"]) for name, arm in arms for trial in arm.get("trials", [])]


def claim_parts(lock: Lock, chosen: Mapping[str, int | None], count: int | None = None) -> Iterator[Part]:
    """The first `count` seeds of each arm. A tuned arm runs its `chosen` trial, and nothing while it has none."""
    for name, arm in lock.last["cells"].items():
        seeds = sorted({seed for seeds in arm["cohorts"].values() for seed in seeds[:count]})
        if "trials" not in arm:
            yield name, {}, seeds
        elif (trial := chosen.get(name)) is not None:
            yield name, arm["trials"][trial]["values"], seeds


def protocol_sweep(planner: Planner, given: dict[str, Axis], parts: Iterable[Part] | None = None) -> Sweep:
    """The units of those parts, by default of every arm that is not tuned. `given` has the rest of the command line."""
    lock, settings = lock_of(planner), []
    arms, in_stages = arms_on_tasks(lock.protocol), "tuning" in lock.protocol or "looks" in lock.protocol
    for name, values, planned in claim_parts(lock, {}) if parts is None else parts:
        axes = _axes(planner, lock.protocol, *arms[name], values)
        for key in {"seed", *axes} & set(given) if in_stages else ():
            raise InputError(f"a protocol with tuning or looks chooses each {key} itself: leave out {key}=")
        settings += [Setting(found.overrides, found.seeds or planned) for found in product(axes | given)]
    sweep = distinct(planner.jobs(settings))
    if outside := {key for unit in sweep.units for key in unit.differs}:
        raise InputError(
            f"{', '.join(sorted(outside))} would differ from the lock, so nothing would count. Leave out that "
            f"override, or restore the config, or {how_to_amend(planner.study)}"
        )
    return sweep
