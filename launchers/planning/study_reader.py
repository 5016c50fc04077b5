"""Reads the jobs of a function, a command or a packaged study, whose config holds the launcher's keys too."""

import dataclasses
import re
import shlex
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from omegaconf import DictConfig, OmegaConf

from replab.launchers.model.config import Config, flatten, without
from replab.launchers.model.errors import InputError, require
from replab.launchers.model.options import LONG_FORM, OPTION_KEYS
from replab.launchers.model.units import Cell
from replab.launchers.model.values import plain
from replab.launchers.planning import hydra_internals
from replab.launchers.planning.composer import Job, config_errors
from replab.launchers.planning.hydra_settings import HydraSettings, honour, refuse_unsupported
from replab.launchers.planning.overrides import Axis, parse, read
from replab.launchers.planning.planner import (
    DEVICES,
    JobReader,
    LaunchRequest,
    Setting,
    checked_seeds,
    product,
    seed_numbers,
)
from replab.launchers.planning.schema import LAUNCH_KEYS, PLANNING_KEYS
from replab.launchers.planning.study_composer import StudyComposer


class StudyReader(JobReader):
    composer: StudyComposer

    def __init__(self, composer: StudyComposer) -> None:
        self.composer, self.study = composer, composer.study
        #: The launcher's keys that the config holds for it.
        self.launch_keys = [key for key in LAUNCH_KEYS if key not in self.study.own_keys]
        #: By the `id` of a `hydra` node that depends on nothing else. The composer keeps those nodes.
        self._hydra_settings: dict[int, HydraSettings] = {}

    def axes(self, arguments: Sequence[str], multirun: bool) -> dict[str, Axis]:
        paths = [f"{LONG_FORM}output_dir", *{"output_dir"}.intersection(self.launch_keys)]
        given = parse(arguments, paths)
        refuse_unsupported(given)
        multirun = multirun or "hydra.mode=MULTIRUN" in arguments
        for axis in given.values():
            require(multirun or not axis.is_sweep, f"{axis.name} has several values: add -m to sweep them")
            require(axis.name not in self.launch_keys or not axis.is_sweep, f"{axis.name} cannot be swept")
        if "hydra/launcher=hf_jobs" in arguments and "hardware" not in given:
            named = {name: axis for name, axis in given.items() if axis.overrides() != ["experiment=protocol"]}
            job = self.job(next(self.settings(named)))
            if "hardware" in job.merged.choices and "hardware" in self.cell(job, 0)[0].config:
                given["hardware"] = Axis("hardware", ["t4"])
        return given

    def settings(self, given: dict[str, Axis]) -> Iterator[Setting]:
        """The command line's combinations, each with the lines of its config's key `sweep`."""
        seed = {"seed": given["seed"]} if "seed" in given else {}
        for outer in product(given):
            if "sweep" not in given and not self.composer.merged(outer.overrides).task.get("sweep"):
                yield outer
                continue
            with config_errors():
                lines = [shlex.split(line) for line in self.job(outer).task.sweep]
            for line in lines or [[]]:
                yield from product(parse(line) | seed | parse(outer.overrides))

    def seeds(self, job: Job) -> Sequence[int]:
        seed = job.task.seed
        if OmegaConf.is_list(seed):
            return checked_seeds(list(seed))
        if seed == "range" or seed in self.composer.choices("seed"):
            return checked_seeds(self.study.seeds(plain(self._resolved(job, 0))))
        return checked_seeds(seed_numbers(parse([f"seed={seed}"])["seed"].values))

    def effect_of_seed(self, job: Job, seed: int) -> Hashable:
        return seed if _reads_seed(job) else None

    def cell(self, job: Job, seed: int) -> tuple[Cell, dict[str, str]]:
        study, config = self.study, self._resolved(job, seed)
        name, device = config["hardware"]["name"], config["hardware"]["device"]
        cell = study.plan_composed(config)
        require(device in DEVICES, f"hardware.device={device}: choose from {', '.join(DEVICES)}")
        # Only a GPU has a name that can be checked.
        fits = name == device or (device == "cuda" and name not in DEVICES)
        require(fits, f"hardware.name={name} is not what hardware.device={device} is: choose one with hardware=")
        require(device == "cpu" or "hardware" in cell.config, f"hardware={name}: the study {study.name} uses no device")
        outside = {*self.launch_keys, *PLANNING_KEYS, "hardware", *study.outside_identity}
        others, known = flatten(without(plain(config), outside)), flatten(cell.config)
        implied = {key: value for key, value in others.items() if key not in known}
        variables = self._hydra(job).variables
        named = any(read(text).key_or_group.partition(".")[0] == "hardware" for text in job.overrides)
        return replace(cell, implied=implied).delivering(variables=variables, device_named=named), variables

    def single_run(self, job: Job, seed: int) -> list[str]:
        def is_setting(text: str) -> bool:
            override = read(text)
            if override.key_or_group in ("seed", *self.launch_keys):
                return False
            return not self.composer.option_in(override, job.task)

        return [*filter(is_setting, job.overrides), f"seed={seed}"]

    def launch(self, job: Job) -> LaunchRequest:
        hydra = self._hydra(job)
        with job.resolving():
            options = {key: job.task[key] for key in self.launch_keys} | hydra.options
        for override in map(read, job.overrides):
            if key := self.composer.option_in(override, job.task):
                options[key] = override.value()
        own = [key for key in job.written if key in OPTION_KEYS and key not in self.launch_keys]
        return LaunchRequest({k: v for k, v in options.items() if v is not None}, hydra.backend, hydra.verbose, own)

    def _hydra(self, job: Job) -> HydraSettings:
        if known := self._hydra_settings.get(id(job.merged.hydra)):
            return known
        with config_errors(), job.running() as hydra:
            settings = honour(hydra)
            written = str([OmegaConf.to_container(node) for node in (hydra.job.env_set, hydra.launcher)])
        if not re.search(r"\$\{(?!hydra\.(job\.name|sweep\.dir)})", written):
            self._hydra_settings[id(hydra)] = settings
        return settings

    def _resolved(self, job: Job, seed: int) -> Config:
        """The config's values. Its interpolations see that seed, and its key `seed` stays as it is written."""
        _refuse_unknown_keys(job.task, "")
        keys = [key for key in job.written if key != "seed"]
        with (
            config_errors(),
            job.resolving(),
            hydra_internals.swapped(job.task, {"seed": seed} if _reads_seed(job) else {}),
        ):
            values = {key: _resolved(job.task[key]) for key in keys}
        return {key: values.get(key, written) for key, written in job.written.items()}


def _reads_seed(job: Job) -> bool:
    return any(re.search(r"\$\{\.*seed\}", text) for text in job.interpolations.values())


def _resolved(value: Any) -> Any:
    return OmegaConf.to_container(value, resolve=True, throw_on_missing=True) if OmegaConf.is_config(value) else value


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
