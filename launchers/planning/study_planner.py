"""The planner of a function or a packaged study, whose config replab composes itself."""

import dataclasses
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf

from replab.launchers.model.config import Config, flatten, without
from replab.launchers.model.errors import InputError, require
from replab.launchers.model.options import OPTION_KEYS
from replab.launchers.model.sweep import Sweep
from replab.launchers.model.units import Cell, Unit
from replab.launchers.model.values import plain
from replab.launchers.planning import hydra_internals, identity
from replab.launchers.planning.composer import Composer, config_errors
from replab.launchers.planning.hydra_settings import HydraSettings, checked_options, honour, refuse_unsupported
from replab.launchers.planning.overrides import MAX_CELLS, Axis, parse, read
from replab.launchers.planning.planner import (
    DEVICES,
    TOO_MANY_CELLS,
    Planner,
    Setting,
    checked_seeds,
    product,
    seed_numbers,
    units_of,
)
from replab.launchers.planning.schema import LAUNCH_KEYS, PLANNING_KEYS


class StudyPlanner(Planner):
    def __init__(self, composer: Composer, command: str = "") -> None:
        super().__init__(composer.study, command)
        self.composer = composer
        #: The launcher's keys that the config holds for it.
        self.launch_keys = [key for key in LAUNCH_KEYS if key not in self.study.own_keys]
        self._hydra_settings: dict[str, HydraSettings] = {}

    def read(self, arguments: Sequence[str], multirun: bool = True) -> dict[str, Axis]:
        given = parse(arguments)
        refuse_unsupported(given)
        multirun = multirun or "hydra.mode=MULTIRUN" in arguments
        for axis in given.values():
            require(multirun or not axis.is_sweep, f"{axis.name} has several values: add -m to sweep them")
            require(axis.name not in self.launch_keys or not axis.is_sweep, f"{axis.name} cannot be swept")
        if "hydra/launcher=hf_jobs" in arguments and "hardware" not in given:
            named = {name: axis for name, axis in given.items() if axis.overrides() != ["experiment=protocol"]}
            first = next(self._expand(named))[0]
            has_group = "hardware" in self.composer.base(first).hydra.runtime.choices
            if has_group and "hardware" in self.units(first, [0])[0].cell.config:
                given["hardware"] = Axis("hardware", ["t4"])
        return given

    def sweep(self, given: dict[str, Axis]) -> Sweep:
        settings = list(self._expand(given))
        return replace(self.empty_sweep([overrides for overrides, _ in settings]), units=units_of(self, settings))

    def choices(self, group: str) -> list[str]:
        return self.composer.choices(group)

    def units(self, overrides: list[str], seeds: Sequence[int]) -> list[Unit]:
        composed, variables = self.composer.task(overrides), self._hydra(overrides).variables
        written = cast(Config, OmegaConf.to_container(composed))
        by_seed = re.search(r"\$\{\.*seed\}", str(written))
        config = _resolve(composed, seed=0 if by_seed else None)
        seeds = checked_seeds(seeds or self._seeds(config))
        require(not by_seed or len(seeds) <= MAX_CELLS, TOO_MANY_CELLS)
        others = [text for text in overrides if read(text).key_or_group != "seed" and not self._option(text, composed)]
        units, cell = [], None
        for seed in seeds:
            if by_seed or not cell:
                planned = self._cell(_resolve(composed, seed) if by_seed else config)
                cell = identity.identified(
                    self.study, planned.delivering(variables=variables), written, variables, self.former
                )
            units.append(Unit(cell, seed, identity.stored_overrides([*others, f"seed={seed}"])))
        return units

    def empty_sweep(self, settings: Sequence[list[str]]) -> Sweep:
        found = [self._launch_settings(overrides) for overrides in settings]
        report = next(filter(None, [values.pop("report") for values in found]), False)
        for key in found[0]:
            agreed = all(values[key] == found[0][key] for values in found)
            require(agreed, f"{key} differs within this sweep, and a launch has only one: give it on the command line")
        backend, verbose = found[0].pop("hydra/launcher"), found[0].pop("hydra.verbose")
        options = checked_options(
            {key: value for key, value in found[0].items() if value is not None} | {"report": report}
        )
        own = [
            key for key in self.composer.task_base(settings[0])[0] if key in OPTION_KEYS and key not in self.launch_keys
        ]
        return Sweep([], options, self.command, backend, verbose, list(map(str, own)), self.former)

    def _launch_settings(self, overrides: list[str]) -> Config:
        config, hydra = self.composer.task(overrides), self._hydra(overrides)
        typed = {key: read(text).value() for text in overrides if (key := self.composer.option_in(text, config))}
        with config_errors():
            values = dict.fromkeys(OPTION_KEYS) | {"report": False} | {key: config[key] for key in self.launch_keys}
        return values | hydra.options | typed | {"hydra/launcher": hydra.backend, "hydra.verbose": hydra.verbose}

    def _option(self, override: str, config: DictConfig) -> bool:
        return read(override).key_or_group in self.launch_keys or bool(self.composer.option_in(override, config))

    def _hydra(self, overrides: list[str]) -> HydraSettings:
        key = self.composer.task_base(overrides)[1]
        if key in self._hydra_settings:
            return self._hydra_settings[key]
        with config_errors():
            hydra = self.composer.base(overrides).hydra
            written = [OmegaConf.to_container(node) for node in (hydra.job.env_set, hydra.launcher)]
            if re.search(r"\$\{(?!hydra\.(job\.name|sweep\.dir)})", str(written)):  # They may depend on the rest.
                return honour(self.composer.whole(overrides).hydra)
            return self._hydra_settings.setdefault(key, honour(hydra))

    def _cell(self, config: Config) -> Cell:
        study, name, device = self.study, config["hardware"]["name"], config["hardware"]["device"]
        cell = study.plan_composed(config)
        require(device in DEVICES, f"hardware.device={device}: choose from {', '.join(DEVICES)}")
        # Only a GPU has a name that can be checked.
        fits = name == device or (device == "cuda" and name not in DEVICES)
        require(fits, f"hardware.name={name} is not what hardware.device={device} is: choose one with hardware=")
        require(device == "cpu" or "hardware" in cell.config, f"hardware={name}: the study {study.name} uses no device")
        outside = {*self.launch_keys, *PLANNING_KEYS, "hardware", *study.outside_identity}
        others, known = flatten(without(plain(config), outside)), flatten(cell.config)
        return replace(cell, implied={key: value for key, value in others.items() if key not in known})

    def _seeds(self, config: Config) -> Sequence[int]:
        seed = config["seed"]
        if isinstance(seed, list):
            return seed
        if seed == "range" or seed in self.choices("seed"):
            return self.study.seeds(plain(config))
        return seed_numbers(parse([f"seed={seed}"])["seed"].values)

    def _expand(self, given: dict[str, Axis]) -> Iterator[Setting]:
        """The command line's combinations, each with the lines of its config's key `sweep`."""
        count = 0
        for outer, _ in product(given):
            fixed = {name: axis for name, axis in given.items() if name == "seed"} | parse(outer)
            has_lines = "sweep" in given or self.composer.task_base(outer)[0].get("sweep")
            with config_errors():
                lines = [shlex.split(line) for line in self.composer.task(outer).sweep] if has_lines else []
            for line in lines or [[]]:
                for setting in product(parse(line) | fixed):
                    count += 1
                    require(count <= MAX_CELLS, TOO_MANY_CELLS)
                    yield setting


def _resolve(composed: DictConfig, seed: int | None = None) -> Config:
    """With `seed`, interpolations see that one."""
    with config_errors():
        written = composed.get("seed")
        if seed is not None:
            composed.seed = seed
        config = cast(Config, OmegaConf.to_container(composed, resolve=True, throw_on_missing=True))
        if seed is not None:
            composed.seed = written
            config["seed"] = OmegaConf.to_container(written) if OmegaConf.is_config(written) else written
        _refuse_unknown_keys(composed, "")
    return config


def _refuse_unknown_keys(node: Any, prefix: str) -> None:
    """Hydra lets `+key=value` past any schema, so that a mistyped key would be silently ignored."""
    schema = OmegaConf.get_type(node)
    known = {field.name for field in dataclasses.fields(schema)} if dataclasses.is_dataclass(schema) else None
    keys = set(node)
    if known is not None and (wrong := sorted(keys ^ known)):
        raise InputError(f"{prefix}{wrong[0]} {'cannot be removed' if wrong[0] in known else 'is not a config key'}")
    for key, child in hydra_internals.nested(node).items():
        if isinstance(child, DictConfig):
            _refuse_unknown_keys(child, f"{prefix}{key}.")
