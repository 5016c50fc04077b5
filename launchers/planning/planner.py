"""Builds the units of a sweep. Each cell is composed once, before anything runs, so later edits change nothing."""

import dataclasses
import itertools
import json
import math
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf

from replab.launchers.errors import InputError, require
from replab.launchers.planning import hydra_settings
from replab.launchers.planning.composer import Composer, config_errors
from replab.launchers.planning.overrides import MAX_CELLS, MAX_UNITS, TOO_MANY_UNITS, Axis, as_text, parse
from replab.launchers.planning.schema import LAUNCH_KEYS as LAUNCH_KEYS
from replab.launchers.planning.schema import PLANNING_KEYS
from replab.launchers.protocol import cohorts_of
from replab.launchers.study import Study
from replab.launchers.units import Cell, Config, Unit, flatten, name_cells, without

MAX_SEED = 2**32 - 1
DEVICES = ("cpu", "cuda", "mps")
CODE_CHOICES = ("check", "rerun", "keep")
TOO_MANY_CELLS = f"a sweep is limited to {MAX_CELLS:,} combinations of settings"


@dataclass(frozen=True)
class Sweep:
    units: list[Unit]
    backend: Config
    output_dir: Path
    workers: int | None
    time_limit: float | None
    retry: bool
    dry_run: bool
    report: bool
    mlflow: bool
    units_per_gpu: int | None = None
    code: str = "check"
    variables: dict[str, str] = field(default_factory=dict)
    verbose: bool | str | list[str] = False
    #: What stands before a launcher's key on this study's command line.
    prefix: str = ""

    def __post_init__(self) -> None:
        for key in ("workers", "units_per_gpu", "time_limit"):
            value = getattr(self, key)
            require(value is None or value > 0, f"{self.prefix}{key}={value}: must be positive")
        require(self.code in CODE_CHOICES, f"{self.prefix}code={self.code}: choose from {', '.join(CODE_CHOICES)}")
        on_gpu = any(cell.computes_on != "cpu" for cell in {unit.cell for unit in self.units})
        require(on_gpu or not self.units_per_gpu, f"{self.prefix}units_per_gpu: no unit here computes on a GPU")


def plan_sweep(composer: Composer, arguments: Sequence[str], multirun: bool = True) -> Sweep:
    given = parse(arguments)
    hydra_settings.refuse_unsupported(given)
    multirun = multirun or "hydra.mode=MULTIRUN" in arguments
    for axis in given.values():
        require(multirun or not axis.is_sweep, f"{axis.name} has several values: add -m to sweep them")
        require(axis.name not in LAUNCH_KEYS or not axis.is_sweep, f"{axis.name} cannot be swept")
    whole_protocol = "experiment" in given and given["experiment"].values == ["protocol"]
    whole_protocol = whole_protocol and "protocol" not in composer.options("experiment")
    if whole_protocol:
        del given["experiment"]
    if "hydra/launcher=hf_jobs" in arguments and "hardware" not in given:
        first = next(_protocol_cells(composer, given) if whole_protocol else _expand(composer, given))[0]
        has_group = "hardware" in composer.compose(first).hydra.runtime.choices
        if has_group and "hardware" in composer.study.plan(_resolve(composer.task(first))).config:
            given["hardware"] = Axis("hardware", ["t4"])

    cells: dict[str, Cell] = {}
    units: dict[str, Unit] = {}
    planned = list(_protocol_cells(composer, given) if whole_protocol else _expand(composer, given))
    for overrides, numbered in planned:
        for cell, seeds in plan_cell(composer, overrides, numbered):
            require(len(units) + len(seeds) <= MAX_UNITS, TOO_MANY_UNITS)
            cell = cells.setdefault(cell.id, cell)
            require(len(cells) <= MAX_CELLS, TOO_MANY_CELLS)
            for unit in (Unit(cell, seed) for seed in seeds):
                units.setdefault(unit.id, unit)
    if whole_protocol and (outside := {key for unit in units.values() for key in unit.differs}):
        raise InputError(f"experiment=protocol: {', '.join(sorted(outside))} would differ from the lock")
    name_cells(cells.values())

    config = composer.compose(planned[0][0])
    with config_errors():
        options = {key: config[key] for key in LAUNCH_KEYS} | hydra_settings.honour(config)
    options["output_dir"] = Path(options["output_dir"]).expanduser()
    return Sweep(list(units.values()), **options)


def plan_cell(composer: Composer, overrides: list[str], numbered: Sequence[int]) -> list[tuple[Cell, Sequence[int]]]:
    """One cell with its seeds, or one for each seed if the config interpolates it."""
    composed = composer.task(overrides)
    by_seed = re.search(r"\$\{\.*seed\}", str(OmegaConf.to_container(composed)))
    config = _resolve(composed, seed=0 if by_seed else None)
    seeds = numbered or _planned_seeds(composer, config)
    _check_seeds(seeds)
    if not by_seed:
        return [(_cell(composer.study, config), seeds)]
    require(len(seeds) <= MAX_CELLS, TOO_MANY_CELLS)
    return [(_cell(composer.study, _resolve(composed, seed)), [seed]) for seed in seeds]


def _cell(study: Study, config: Config) -> Cell:
    cell = study.plan(config)
    name, device = config["hardware"]["name"], config["hardware"]["device"]
    require(device in DEVICES, f"hardware.device={device}: choose from {', '.join(DEVICES)}")
    # Only a GPU has a name that can be checked.
    fits = name == device or (device == "cuda" and name not in DEVICES)
    require(fits, f"hardware.name={name} is not what hardware.device={device} is: choose one with hardware=")
    require(device == "cpu" or "hardware" in cell.config, f"hardware={name}: the study {study.name} uses no device")
    others = flatten(without(config, {*LAUNCH_KEYS, *PLANNING_KEYS, "hardware", *study.outside_identity}))
    known = flatten(cell.config)
    cell = replace(cell, implied={key: value for key, value in others.items() if key not in known})
    lock = study.registration
    return replace(cell, standing=lock.standing(cell.settings, study.arm_of(cell))) if lock else cell


def arm_overrides(composer: Composer, arm: Config) -> dict[str, Axis]:
    texts = {key: value if value in composer.options(key) else as_text(value) for key, value in flatten(arm).items()}
    return parse([f"{key}={text}" for key, text in texts.items()])


def arm_seeds(composer: Composer, overrides: list[str], written: Any) -> list[int]:
    """The seeds that a protocol's `range`, `range(start,stop)`, number or list stands for."""
    seeds = _planned_seeds(composer, _resolve(composer.task(overrides)) | {"seed": written})
    _check_seeds(seeds)
    return list(seeds)


def _protocol_cells(composer: Composer, given: dict[str, Axis]) -> Iterator[tuple[list[str], list[int]]]:
    study = composer.study
    require(study.protocol_file.exists(), f"experiment=protocol: there is no protocol {study.protocol_file}")
    if not (lock := study.registration):
        raise InputError(f"{study.protocol_file} is not locked yet, so nothing would count: run `replab lock` first")
    for name, arm in lock.protocol["arms"].items():
        cohorts = lock.last["cells"][name]["cohorts"]
        for overrides, seeds in _product(arm_overrides(composer, arm) | given):
            yield overrides, seeds or sorted({seed for cohort in cohorts_of(lock.protocol) for seed in cohorts[cohort]})


def _expand(composer: Composer, given: dict[str, Axis]) -> Iterator[tuple[list[str], list[int]]]:
    """The overrides of each cell, with its seeds if they were given as numbers."""
    count = 0
    for outer, _ in _product(given):
        fixed = {name: axis for name, axis in given.items() if name == "seed"} | parse(outer)
        with config_errors():
            lines = [shlex.split(line) for line in composer.sweep_lines(outer)]
        for line in lines or [[]]:
            for cell in _product(parse(line) | fixed):
                count += 1
                require(count <= MAX_CELLS, TOO_MANY_CELLS)
                yield cell


def _product(axes: dict[str, Axis]) -> Iterator[tuple[list[str], list[int]]]:
    seeds: list[int] = []
    if "seed" in axes and any(re.fullmatch(r"-?\d+", value) for value in axes["seed"].values):
        seeds = _numbers(axes["seed"].values)
        axes = {name: axis for name, axis in axes.items() if name != "seed"}
    cells = math.prod(len(axis.overrides()) for axis in axes.values())
    require(cells * len(seeds) <= MAX_UNITS, TOO_MANY_UNITS)
    require(cells <= MAX_CELLS, TOO_MANY_CELLS)
    for overrides in itertools.product(*(axis.overrides() for axis in axes.values())):
        yield list(overrides), seeds


def _numbers(values: Sequence[str]) -> list[int]:
    for value in values:
        require(re.fullmatch(r"0|-?[1-9]\d*", value), f"seed={value}: expected an integer without leading zeros")
    return [int(value) for value in values]


def _planned_seeds(composer: Composer, config: Config) -> Sequence[int]:
    seed = config["seed"]
    if isinstance(seed, list):
        return seed
    if seed == "range" or seed in composer.options("seed"):
        return composer.study.seeds(config)
    return _numbers(parse([f"seed={seed}"])["seed"].values)


def _check_seeds(seeds: Sequence[int]) -> None:
    require(len(seeds), "the list of seeds is empty")
    for seed in seeds:
        require(type(seed) is int and 0 <= seed <= MAX_SEED, f"seed={seed}: must be an integer from 0 to {MAX_SEED}")
    require(len(set(seeds)) == len(seeds), "the list of seeds repeats a value")


def _resolve(composed: DictConfig, seed: int | None = None) -> Config:
    """With `seed`, interpolations see that one."""
    with config_errors():
        written = composed.get("seed")
        if seed is not None:
            composed.seed = seed
        config = cast(Config, OmegaConf.to_container(composed, resolve=True, throw_on_missing=True, enum_to_str=True))
        if seed is not None:
            composed.seed = written
            config["seed"] = OmegaConf.to_container(written) if OmegaConf.is_config(written) else written
        _refuse_unknown_keys(composed, "")
    for key, value in flatten(config).items():
        for number in value if isinstance(value, list) else [value]:
            require(not isinstance(number, float) or math.isfinite(number), f"{key}={value}: must be a finite number")
    return as_stored(config)


def as_stored(config: Any) -> Any:
    """As JSON gives it back, with paths as text and a zero without its sign."""
    return json.loads(json.dumps(config, default=str), parse_float=lambda text: float(text) + 0.0)


def _refuse_unknown_keys(node: Any, prefix: str) -> None:
    """Hydra lets `+key=value` past any schema, so that a mistyped key would be silently ignored."""
    schema = OmegaConf.get_type(node)
    known = {field.name for field in dataclasses.fields(schema)} if dataclasses.is_dataclass(schema) else None
    keys = set(node)
    if known is not None and (wrong := sorted(keys ^ known)):
        raise InputError(f"{prefix}{wrong[0]} {'cannot be removed' if wrong[0] in known else 'is not a config key'}")
    for key in keys:
        if isinstance(child := node._get_node(key), DictConfig) and OmegaConf.get_type(child):
            _refuse_unknown_keys(node[key], f"{prefix}{key}.")
