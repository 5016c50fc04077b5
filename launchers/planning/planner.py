"""Builds the units of a sweep. Each cell is composed once, before anything runs, so later edits change nothing."""

import dataclasses
import itertools
import math
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf

from replab.launchers.errors import InputError, require
from replab.launchers.planning.composer import Composer, config_errors
from replab.launchers.planning.overrides import MAX_CELLS, MAX_UNITS, TOO_MANY_UNITS, Axis, parse
from replab.launchers.units import Cell, Config, Unit, flatten

MAX_SEED = 2**32 - 1
LAUNCH_KEYS = ("output_dir", "workers", "time_limit", "retry", "dry_run", "report", "mlflow")
BACKENDS = {"basic": "local", "submitit_slurm": "slurm", "hf_jobs": "hf_jobs"}
DEVICES = ("cpu", "cuda", "mps")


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


def plan_sweep(composer: Composer, arguments: Sequence[str], multirun: bool = True) -> Sweep:
    given = parse(arguments)
    for axis in given.values():
        require(multirun or not axis.is_sweep, f"{axis.name} has several values: add -m to sweep them")
        require(axis.name not in LAUNCH_KEYS or not axis.is_sweep, f"{axis.name} cannot be swept")
    if "hydra/launcher=hf_jobs" in arguments:
        given.setdefault("hardware", Axis("hardware", ["t4"]))

    cells: dict[str, Cell] = {}
    units: dict[str, Unit] = {}
    configs = []
    for overrides, numbered in _expand(composer, given):
        configs.append(composer.compose(overrides))
        config = _resolve(configs[-1])
        cell = composer.study.plan(config)
        seeds = numbered or _planned_seeds(composer, config)
        require(len(units) + len(seeds) <= MAX_UNITS, TOO_MANY_UNITS)
        _check_seeds(seeds)
        cell = cells.setdefault(cell.id, cell)
        for unit in (Unit(cell, seed) for seed in seeds):
            units.setdefault(unit.id, unit)

    options = {key: configs[0][key] for key in LAUNCH_KEYS}
    for key in ("workers", "time_limit"):
        require(options[key] is None or options[key] > 0, f"{key}={options[key]}: must be positive")
    options["output_dir"] = Path(options["output_dir"]).expanduser()
    return Sweep(list(units.values()), _backend(configs[0]), **options)


def _expand(composer: Composer, given: dict[str, Axis]) -> Iterator[tuple[list[str], list[int]]]:
    """The overrides of each cell, with its seeds if they were given as numbers."""
    count = 0
    for outer, _ in _product(given):
        fixed = {name: axis for name, axis in given.items() if name == "seed"} | parse(outer)
        with config_errors():
            lines = [shlex.split(line) for line in composer.compose(outer).sweep]
        for line in lines or [[]]:
            for cell in _product(parse(line) | fixed):
                count += 1
                require(count <= MAX_CELLS, f"a sweep is limited to {MAX_CELLS:,} combinations of settings")
                yield cell


def _product(axes: dict[str, Axis]) -> Iterator[tuple[list[str], list[int]]]:
    seeds: list[int] = []
    if "seed" in axes and any(re.fullmatch(r"-?\d+", value) for value in axes["seed"].values):
        seeds = _numbers(axes["seed"].values)
        axes = {name: axis for name, axis in axes.items() if name != "seed"}
    cells = math.prod(len(axis.overrides()) for axis in axes.values())
    require(cells * len(seeds) <= MAX_UNITS, TOO_MANY_UNITS)
    require(cells <= MAX_CELLS, f"a sweep is limited to {MAX_CELLS:,} combinations of settings")
    for overrides in itertools.product(*(axis.overrides() for axis in axes.values())):
        yield sorted(overrides, key=lambda override: override.partition("=")[0].count(".")), seeds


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


def _resolve(composed: DictConfig) -> Config:
    with config_errors():
        task = OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])
        config = cast(Config, OmegaConf.to_container(task, resolve=True, throw_on_missing=True))
        _refuse_unknown_keys(composed, "")
    for key, value in flatten(config).items():
        for number in value if isinstance(value, list) else [value]:
            require(not isinstance(number, float) or math.isfinite(number), f"{key}={value}: must be a finite number")
    device = config["hardware"]["device"]
    require(device in DEVICES, f"hardware.device={device}: choose from {', '.join(DEVICES)}")
    return config


def _refuse_unknown_keys(node: Any, prefix: str) -> None:
    """Hydra lets `+key=value` past any schema, so that a mistyped key would be silently ignored."""
    schema = OmegaConf.get_type(node)
    known = {field.name for field in dataclasses.fields(schema)} if dataclasses.is_dataclass(schema) else None
    keys = set(node) - ({"hydra"} if not prefix else set())
    if known is not None and (wrong := sorted(keys ^ known)):
        raise InputError(f"{prefix}{wrong[0]} {'cannot be removed' if wrong[0] in known else 'is not a config key'}")
    for key in keys:
        if isinstance(node[key], DictConfig):
            _refuse_unknown_keys(node[key], f"{prefix}{key}.")


def _backend(config: DictConfig) -> Config:
    choice = config.hydra.runtime.choices["hydra/launcher"]
    require(choice in BACKENDS, f"hydra/launcher={choice} is not supported; choose from: {', '.join(BACKENDS)}")
    require(not config.hydra.sweeper.get("params"), "hydra.sweeper.params is not supported; use the key `sweep`")
    ignored = ("_target_", "submitit_folder", "name")
    with config_errors():
        launcher = OmegaConf.masked_copy(
            config.hydra.launcher, [key for key in config.hydra.launcher if key not in ignored]
        )
        return {"name": BACKENDS[choice], **cast(Config, OmegaConf.to_container(launcher, resolve=True))}
