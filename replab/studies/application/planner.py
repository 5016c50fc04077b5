"""The planner of a Hydra application, whose jobs Hydra's own loader composes."""

import json
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from hydra.core.config_loader import ConfigLoader
from hydra.core.global_hydra import GlobalHydra
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from replab.launchers.execution.hardware import visible_gpus
from replab.launchers.model.config import Config, Json
from replab.launchers.model.errors import InputError, require
from replab.launchers.model.options import LONG_FORM, OPTION_KEYS
from replab.launchers.model.sweep import Sweep
from replab.launchers.model.units import Cell, Delivery, Unit
from replab.launchers.model.values import encode
from replab.launchers.planning import identity
from replab.launchers.planning.composer import config_errors
from replab.launchers.planning.hydra_settings import (
    APPLICATION_KEYS,
    checked_options,
    refuse_unsupported,
    split_launcher,
)
from replab.launchers.planning.overrides import read
from replab.launchers.planning.planner import DEVICES, Planner, checked_seeds
from replab.studies.application.config import describe
from replab.studies.application.study import Application, PickledJob, run_until_main
from replab.studies.scripts import Script, Start

#: These overrides are about the sweep, and a single run has none of them.
OF_THE_SWEEP = re.compile(r"[+~]*hydra(\.mode|[./]launcher|[./]sweeper)\b")


class ApplicationPlanner(Planner):
    study: Application

    def __init__(self, study: Application, command: str, loader: ConfigLoader, master: DictConfig) -> None:
        """`master` is the config of the whole sweep, as Hydra gives it to a launcher."""
        super().__init__(study, command)
        self.loader, self.master = loader, master
        self.given, self.backend = _launcher_of(master)
        for key in ("metric", "lower_is_better", "varying", "inputs", "not_inputs"):
            setattr(study, key, self.given.get(key, getattr(study, key)))
        found = self.backend["name"] == "local" and {"torch", "jax"} & set(sys.modules) and visible_gpus()
        self.device = self.given.get("device", "cuda" if found else "cpu")
        require(self.device in DEVICES, f"{LONG_FORM}device={self.device}: choose from {', '.join(DEVICES)}")
        places = (
            OmegaConf.select(master.hydra, key, throw_on_resolution_failure=False) for key in ("run.dir", "sweep.dir")
        )
        study.outputs = tuple(str(place) for place in places if place)
        self.seed_key = self.given.get("seed_key", "seed")

    def choices(self, group: str) -> list[str]:
        return self.loader.get_group_options(group)

    def compose(self, overrides: Sequence[str]) -> DictConfig:
        with config_errors():
            job = self.loader.load_sweep_config(self.master, list(overrides))
            chosen = _launcher_of(job)
        if chosen != (self.given, self.backend):
            raise InputError(
                f"{' '.join(overrides)} has launcher settings of its own, and a sweep has only one launcher: "
                "give them on the command line"
            )
        return job

    def units(self, overrides: list[str], seeds: Sequence[int]) -> list[Unit]:
        key = self.seed_key
        require(seeds, "an application plans no seeds of its own: give them as numbers, or as range(start,stop)")
        [unit] = self.jobs([self.compose([*overrides, f"{key}={checked_seeds(seeds)[0]}"])])
        shared = unit.overrides[:-1]
        return [
            replace(unit, seed=seed, overrides=[*shared, f"{key}={seed}"], number=n) for n, seed in enumerate(seeds)
        ]

    def jobs(self, composed: Sequence[DictConfig], first_number: int = 0) -> list[Unit]:
        """One unit for each job."""
        with config_errors():
            planned = [self._planned(job) for job in composed]
        if not self.study.script:
            from replab.studies.notebook import Definition

            named = re.findall(r"__main__[.:](\w+)", json.dumps([cell.delivery.exact for cell, *_ in planned]))
            self.study.definition = Definition(
                PickledJob(self.study.name, self.study.function), self.study.name, also=named
            )
        units = []
        for number, (job, (cell, seed, written, variables)) in enumerate(
            zip(composed, planned, strict=True), first_number
        ):
            overrides = overrides_of(job)
            typed = [text for text in overrides["hydra"] if not OF_THE_SWEEP.match(text)]
            # Without a mode among the overrides, it is the config that asks for a sweep.
            typed += [] if any("hydra.mode=" in text for text in overrides["hydra"]) else ["hydra.mode=RUN"]
            cell = identity.identified(self.study, cell, written, variables, self.former)
            units.append(Unit(cell, seed, identity.stored_overrides([*typed, *overrides["task"]]), number))
        return units

    def empty_sweep(self, settings: Sequence[list[str]]) -> Sweep:
        options = checked_options({key: value for key, value in self.given.items() if key in OPTION_KEYS})
        return Sweep([], options, self.command, self.backend, long_keys=OPTION_KEYS, former=self.former)

    def _planned(self, job: DictConfig) -> tuple[Cell, int, Config, dict[str, str]]:
        seed = OmegaConf.select(job, self.seed_key, throw_on_resolution_failure=False)
        seeded, ignore = type(seed) is int, self.given.get("ignore", [])
        require(
            seeded or "seed_key" not in self.given,
            f"{LONG_FORM}seed_key={self.seed_key}: the config has no integer there",
        )
        for key in ignore:
            absent = OmegaConf.select(job, key, default=job, throw_on_resolution_failure=False) is job
            require(not absent, f"{LONG_FORM}ignore: the config has no key {key}")
        found = describe(job, self.seed_key if seeded else "", ignore)
        cell = Cell(
            {"method": self.study.name},
            found.settings,
            outputs=None,
            resources=found.ignored,
            delivery=Delivery(
                application_device=self.device,
                variables={name: str(value) for name, value in found.job["hydra"]["job"]["env_set"].items()},
                exact=encode(found.written | {"hydra": found.job | {"carry": self.given.get("carry", [])}}),
            ),
        )
        return cell, seed if seeded else 0, found.written, found.variables


def overrides_of(config: DictConfig) -> dict[str, list[str]]:
    """Those of the `task` and those of `hydra`, as they were typed."""
    return cast(dict[str, list[str]], OmegaConf.to_container(config.hydra.overrides))


def _launcher_of(config: DictConfig) -> tuple[Config, Json]:
    choice, launcher = config.hydra.runtime.choices.get("hydra/launcher"), config.hydra.launcher
    ours = str(launcher.get("_target_")).endswith("ReplabLauncher")
    if not (ours or choice == "submitit_slurm"):
        raise InputError(f"hydra/launcher={choice} is chosen for a part of this sweep, which has only one launcher")
    return split_launcher(launcher, "slurm" if "partition" in launcher else "local")


def planner_of(script: Script, command: str, overrides: Sequence[str]) -> tuple[ApplicationPlanner, list[str]]:
    """For `replab lock` and `replab run`. It takes the overrides about the launcher, and returns the others."""
    found: list[Any] = []
    start = Start(script.name, script.package, [], [])
    run_until_main(start, [], lambda *called: found.extend([*called, GlobalHydra.instance().hydra]))
    function, config_name, hydra = found
    with config_errors():
        own = hydra.compose_config(config_name, [], RunMode.MULTIRUN)
        keys = [key for key in (*OPTION_KEYS, *APPLICATION_KEYS) if key not in list(own)]
        typed = [LONG_FORM + text if read(text).key_or_group in keys else text for text in overrides]
        about_hydra = [text for text in typed if read(text).is_hydra_override()]
        chosen = str(own.hydra.launcher.get("_target_")).endswith("ReplabLauncher") or any(
            "hydra/launcher=" in text for text in typed
        )
        master = hydra.compose_config(
            config_name, ["hydra/launcher=replab"] * (not chosen) + about_hydra, RunMode.MULTIRUN
        )
    study = Application(study_name(master, script), function, script, Start.of(script, sys.argv))
    return ApplicationPlanner(study, command, hydra.config_loader, master), [
        text for text in typed if text not in about_hydra
    ]


def study_name(master: DictConfig, script: Script | None) -> str:
    name = master.hydra.job.name
    if script and name == "_implementations":  # Hydra has named the job after the file of hydra-zen's wrapper.
        name = Path(script.name).stem
    require(re.fullmatch(r"\w[\w .-]*", name), f"hydra.job.name={name} cannot name a folder")
    typed = (override.lstrip("+").partition("=")[0] for override in overrides_of(master)["hydra"])
    refuse_unsupported(key for key in typed if key.startswith(LONG_FORM))
    return name
