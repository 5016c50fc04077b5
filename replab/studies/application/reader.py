"""Reads the jobs of a Hydra application."""

import re
import sys
from collections.abc import Hashable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from hydra.core.config_loader import ConfigLoader
from hydra.core.global_hydra import GlobalHydra
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from replab.launchers.model.config import Config, Json, flatten, without
from replab.launchers.model.errors import InputError, require
from replab.launchers.model.options import LONG_FORM, OPTION_KEYS
from replab.launchers.model.units import Cell, Delivery
from replab.launchers.model.values import encode, plain
from replab.launchers.planning import hydra_internals
from replab.launchers.planning.composer import Composer, Job, config_errors
from replab.launchers.planning.hydra_settings import APPLICATION_KEYS, refuse_unsupported, split_launcher
from replab.launchers.planning.overrides import read
from replab.launchers.planning.planner import DEVICES, JobReader, LaunchRequest, Planner, Setting
from replab.studies.application.config import Extras, types_in
from replab.studies.application.interpolations import ENV_SET_PATH, interpolations_of, settled_values, with_values
from replab.studies.application.study import Application
from replab.studies.application.worker import run_until_main
from replab.studies.scripts import Script, Start

#: These overrides are about the sweep, and a single run has none of them.
OF_THE_SWEEP = re.compile(r"[+~]*hydra(\.mode|[./]launcher|[./]sweeper)\b")
#: Of the `hydra` node, a worker needs nothing of these, or is told them for each job.
NOT_STORED = (
    "launcher",
    "sweeper",
    "help",
    "hydra_help",
    "overrides",
    "runtime.config_sources",
    "job.override_dirname",
)


class ApplicationReader(JobReader):
    study: Application

    def __init__(self, study: Application, loader: ConfigLoader, master: DictConfig) -> None:
        """`master` is the config of the whole sweep, as Hydra gives it to a launcher."""
        self.study, self.master = study, master
        self.composer = Composer(loader, master.hydra.job.config_name, overrides_of(master)["hydra"])
        self.given, self.backend = _launcher_of(master.hydra)
        for key in ("metric", "lower_is_better", "varying", "inputs", "not_inputs"):
            setattr(study, key, self.given.get(key, getattr(study, key)))
        self.device = self.given.get("device", "cuda" if self.given.keys() & {"gpus", "units_per_gpu"} else "cpu")
        require(self.device in DEVICES, f"{LONG_FORM}device={self.device}: choose from {', '.join(DEVICES)}")
        places = (
            OmegaConf.select(master.hydra, key, throw_on_resolution_failure=False) for key in ("run.dir", "sweep.dir")
        )
        study.outputs = tuple(str(place) for place in places if place)
        self.seed_key: str = self.given.get("seed_key", "seed")
        self._gives_seed = re.compile(rf"(\+*{re.escape(self.seed_key)})=(0|-?[1-9]\d*)")

    def settings_of(self, jobs: Sequence[Sequence[str]], first_number: int) -> list[Setting]:
        """A sweeper's jobs. Those that differ in nothing but the seed are one setting, and are composed once."""
        settings: dict[Hashable, tuple[list[str], list[int], list[int]]] = {}
        for number, job in enumerate(jobs, first_number):
            place = self._place_of_seed(job)
            key = number if place is None else (*job[:place], job[place].partition("=")[0], *job[place + 1 :])
            _, seeds, numbers = settings.setdefault(key, (list(job), [], []))
            numbers.append(number)
            if place is not None:
                seeds.append(int(job[place].partition("=")[2]))
        return [Setting(*parts) for parts in settings.values()]

    def _place_of_seed(self, overrides: Sequence[str]) -> int | None:
        """Of the override that sets the seed to a whole number, if that is all which it can do."""
        related = [at for at, text in enumerate(overrides) if _overlap(read(text).key_or_group, self.seed_key)]
        if len(related) != 1 or not self._gives_seed.fullmatch(text := overrides[related[0]]):
            return None
        others = [other for other in (*self.composer.fixed, *overrides) if other != text]
        fits = hydra_internals.keeps_whole_numbers(self.composer.merged(others).task, self.seed_key)
        return related[0] if fits and self.composer.is_value(text) else None

    def job(self, setting: Setting) -> Job:
        require(
            setting.seeds or setting.numbers,
            "an application plans no seeds of its own: give them as numbers, or as range(start,stop)",
        )
        job = self.composer.job(
            self._with_seed(setting.overrides, setting.seeds[0]) if setting.seeds else setting.overrides
        )
        OmegaConf.copy_cache(self.master, job.task)  # So that `${now:...}` is the same for the whole sweep.
        if setting.seeds or "seed_key" in self.given:
            require(
                self._seed(job) is not None, f"{LONG_FORM}seed_key={self.seed_key}: the config has no integer there"
            )
        return job

    def seeds(self, job: Job) -> Sequence[int]:
        return [self._seed(job) or 0]

    def effect_of_seed(self, job: Job, seed: int) -> Hashable:
        texts = " ".join(interpolations_of(job).values())
        if any(part in texts for part in self.seed_key.split(".")):
            return repr(settled_values(job, self._key_of_seed(job), seed))
        return None

    def cell(self, job: Job, seed: int) -> tuple[Cell, dict[str, str]]:
        seed_key, ignore = self._key_of_seed(job), self.given.get("ignore", [])
        with job.running() as node:
            hydra = plain(without(cast(Config, OmegaConf.to_container(node)), NOT_STORED))
            for key in ignore:
                absent = OmegaConf.select(job.task, key, default=job, throw_on_resolution_failure=False) is job
                require(not absent, f"{LONG_FORM}ignore: the config has no key {key}")
        settled = settled_values(job, seed_key, seed)
        values = without(plain(with_values(job.written, settled)), [seed_key])
        settings = without(values, ignore)
        counted = flatten(settings)
        ignored = {key: value for key, value in flatten(values).items() if key not in counted}
        now = [[*pattern, text] for pattern, text in OmegaConf.get_cache(self.master).get("now", {}).items()]
        types, carry = list(types_in(job.task, [])), self.given.get("carry", [])
        extras = Extras(hydra=hydra, types=types, seed_key=seed_key, now=now, carry=carry)
        written = hydra["job"]["env_set"]
        delivery = Delivery(
            exact=encode(job.written | {"hydra": extras}),
            variables=_as_text(written),
            application_device=self.device,
            device_named="device" in self.given,
        )
        cell = Cell({"method": self.study.name}, settings, outputs=None, resources=ignored, delivery=delivery)
        self.study.also_needs(cell)
        self.study.configs.update(job.merged.files)
        return cell, _as_text(plain(with_values(written, settled, ENV_SET_PATH)))

    def single_run(self, job: Job, seed: int) -> list[str]:
        overrides = self._overrides(job, seed)
        of_hydra = [text for text in overrides if read(text).is_hydra_override()]
        # Without a mode among the overrides, it is the config that asks for a sweep.
        mode = [] if any("hydra.mode=" in text for text in of_hydra) else ["hydra.mode=RUN"]
        typed = [text for text in of_hydra if not OF_THE_SWEEP.match(text)]
        return [*typed, *mode, *(text for text in overrides if text not in of_hydra)]

    def launch(self, job: Job) -> LaunchRequest:
        with job.running() as hydra:
            chosen = _launcher_of(hydra)
        require(
            chosen == (self.given, self.backend),
            f"{' '.join(job.overrides[len(self.composer.fixed) :])} has launcher settings of its own, and a sweep has "
            "only one launcher: give them on the command line",
        )
        options = {key: value for key, value in self.given.items() if key in OPTION_KEYS}
        return LaunchRequest(options, self.backend, long_keys=list(OPTION_KEYS))

    def link(self, job: Job, seed: int, number: int) -> str:
        written = OmegaConf.to_container(job.merged.hydra.sweep)
        if written == self._numbered_folders:
            return str(Path(self._sweep_dir, str(number)))
        seed_key = self._key_of_seed(job)
        with (
            job.running(self._overrides(job, seed), {"job.num": number, "job.id": str(number)}) as hydra,
            hydra_internals.swapped(job.task, {seed_key: seed} if seed_key else {}),
        ):
            return str(Path(str(hydra.sweep.dir), str(hydra.sweep.subdir)))

    @cached_property
    def _numbered_folders(self) -> Any:
        """The node `hydra.sweep`, if it gives each job a folder of its number in one folder, as by default."""
        written = cast(Config, OmegaConf.to_container(self.master.hydra.sweep))
        is_fixed = "${" not in re.sub(r"\$\{now:[^$]*?\}", "", str(written["dir"]))
        return written if is_fixed and written["subdir"] == "${hydra.job.num}" else None

    @cached_property
    def _sweep_dir(self) -> str:
        return str(self.master.hydra.sweep.dir)

    def _seed(self, job: Job) -> int | None:
        seed = OmegaConf.select(job.task, self.seed_key, throw_on_resolution_failure=False)
        return seed if type(seed) is int else None

    def _key_of_seed(self, job: Job) -> str:
        """Empty for a config without a seed."""
        return "" if self._seed(job) is None else self.seed_key

    def _overrides(self, job: Job, seed: int) -> list[str]:
        return list(job.overrides) if seed == self.seeds(job)[0] else self._with_seed(job.overrides, seed)

    def _with_seed(self, overrides: Sequence[str], seed: int) -> list[str]:
        if not any(map(self._gives_seed.fullmatch, overrides)):
            return [*overrides, f"{self.seed_key}={seed}"]
        return [f"{found[1]}={seed}" if (found := self._gives_seed.fullmatch(text)) else text for text in overrides]


def _overlap(one: str, other: str) -> bool:
    """Whether two dotted keys are the same, or one lies below the other."""
    return f"{one}.".startswith(f"{other}.") or f"{other}.".startswith(f"{one}.")


def _as_text(variables: Config) -> dict[str, str]:
    return {name: str(value) for name, value in variables.items()}


def overrides_of(config: DictConfig) -> dict[str, list[str]]:
    """Those of the `task` and those of `hydra`, as they were typed."""
    return cast(dict[str, list[str]], OmegaConf.to_container(config.hydra.overrides))


def _launcher_of(hydra: DictConfig) -> tuple[Config, Json]:
    choice, launcher = hydra.runtime.choices.get("hydra/launcher"), hydra.launcher
    ours = str(launcher.get("_target_")).endswith("ReplabLauncher")
    if not (ours or choice == "submitit_slurm"):
        raise InputError(f"hydra/launcher={choice} is chosen for a part of this sweep, which has only one launcher")
    return split_launcher(launcher, "slurm" if "partition" in launcher else "local")


def planner_of(script: Script, command: str, overrides: Sequence[str]) -> tuple[Planner, list[str]]:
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
    planner = Planner(ApplicationReader(study, hydra.config_loader, master), command)
    return planner, [text for text in typed if text not in about_hydra]


def study_name(master: DictConfig, script: Script | None) -> str:
    name = master.hydra.job.name
    if script and name == "_implementations":  # Hydra has named the job after the file of hydra-zen's wrapper.
        name = Path(script.name).stem
    require(re.fullmatch(r"\w[\w .-]*", name), f"hydra.job.name={name} cannot name a folder")
    typed = (override.lstrip("+").partition("=")[0] for override in overrides_of(master)["hydra"])
    refuse_unsupported(key for key in typed if key.startswith(LONG_FORM))
    return name
