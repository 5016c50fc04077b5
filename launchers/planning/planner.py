"""The one planner: from composed jobs to units. All is composed before anything runs, so later edits change nothing."""

import itertools
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from replab.launchers.model.config import Config, Json
from replab.launchers.model.errors import require
from replab.launchers.model.sweep import Sweep
from replab.launchers.model.units import Cell, Unit
from replab.launchers.planning.composer import Composer, Job, config_errors
from replab.launchers.planning.hydra_settings import checked_options
from replab.launchers.planning.identity import Identities, stored_overrides, told_apart
from replab.launchers.planning.overrides import MAX_UNITS, TOO_MANY_UNITS, Axis, parse, read
from replab.launchers.planning.study import BaseStudy

MAX_SEED = 2**32 - 1
DEVICES = ("cpu", "cuda", "mps")


class Setting(NamedTuple):
    overrides: list[str]
    #: No seeds means those that the overrides or the study plan.
    seeds: Sequence[int] = ()
    #: Where a sweeper has numbered the jobs: each seed's number.
    numbers: Sequence[int] = ()


@dataclass(frozen=True)
class LaunchRequest:
    """What a job asks of the launch that it is part of."""

    #: The launcher's keys that are set.
    options: Config
    backend: Json
    verbose: bool | str | list[str] = False
    #: The launcher's keys that this study takes in their long form only.
    long_keys: list[str] = field(default_factory=list)


class JobReader(ABC):
    """All that the planner has to be told about one kind of study."""

    study: BaseStudy
    composer: Composer

    def axes(self, arguments: Sequence[str], multirun: bool) -> dict[str, Axis]:
        return parse(arguments)

    def settings(self, given: dict[str, Axis]) -> Iterable[Setting]:
        return product(given)

    def job(self, setting: Setting) -> Job:
        return self.composer.job(setting.overrides)

    @abstractmethod
    def seeds(self, job: Job) -> Sequence[int]:
        """The seeds of a setting that names none."""

    @abstractmethod
    def effect_of_seed(self, job: Job, seed: int) -> Hashable:
        """Seeds for which this is equal share a cell."""

    @abstractmethod
    def cell(self, job: Job, seed: int) -> tuple[Cell, dict[str, str]]:
        """The cell before it has its identity, and the values of the variables that `hydra.job.env_set` gives it."""

    @abstractmethod
    def single_run(self, job: Job, seed: int) -> list[str]:
        """The overrides that would run this unit alone."""

    @abstractmethod
    def launch(self, job: Job) -> LaunchRequest: ...

    def link(self, job: Job, seed: int, number: int) -> str:
        """Where a sweeper expects the files of its job with that number."""
        return ""


class Planner:
    def __init__(self, reader: JobReader, command: str = "") -> None:
        self.reader, self.study, self.command = reader, reader.study, command
        self.identities = Identities(reader.study)

    def choices(self, group: str) -> list[str]:
        """The options of a config group. A key that is no group has none."""
        return self.reader.composer.choices(group)

    def read(self, arguments: Sequence[str], multirun: bool = True) -> dict[str, Axis]:
        return self.reader.axes(arguments, multirun)

    def sweep(self, given: dict[str, Axis]) -> Sweep:
        """Each unit that a command line stands for, once."""
        return distinct(self.jobs(self.reader.settings(given)))

    def units(self, overrides: list[str], seeds: Sequence[int]) -> list[Unit]:
        """The units of one setting. They share a cell, unless the config is computed from the seed."""
        setting = Setting(overrides, seeds and checked_seeds(seeds))
        return self._units(self.reader.job(setting), setting)

    def jobs(self, settings: Iterable[Setting]) -> Sweep:
        """A unit for each seed of each setting, in that order. Two of them may be the same unit."""
        units: list[Unit] = []
        launch: LaunchRequest | None = None
        for setting in settings:
            require(len(units) + len(setting.seeds) <= MAX_UNITS, TOO_MANY_UNITS)
            job = self.reader.job(setting)
            with config_errors():
                asked = self.reader.launch(job)
            launch = _agreed(launch or asked, asked)
            units += self._units(job, setting)
            require(len(units) <= MAX_UNITS, TOO_MANY_UNITS)
        assert launch
        options = checked_options(launch.options)
        sweep = Sweep(told_apart(units), options, self.command, launch.backend, launch.verbose, launch.long_keys)
        former, secrets = dict(self.identities.former), dict(self.identities.secrets)
        return replace(sweep, former=former, secrets=secrets, settings_of=self.settings_of)

    def settings_of(self, single_run: Sequence[str]) -> Config:
        fixed = {read(text).key_or_group for text in self.reader.composer.fixed}
        setting = Setting([text for text in single_run if read(text).key_or_group not in fixed], numbers=[0])
        return self._units(self.reader.job(setting), setting._replace(numbers=()))[0].cell.settings

    def _units(self, job: Job, setting: Setting) -> list[Unit]:
        reader, units = self.reader, []
        cells: dict[Hashable, Cell] = {}
        with config_errors():
            for index, seed in enumerate(setting.seeds or reader.seeds(job)):
                effect = reader.effect_of_seed(job, seed)
                if effect not in cells:
                    cells[effect] = self.identities.identified(*reader.cell(job, seed), job.written)
                unit = Unit(cells[effect], seed, stored_overrides(reader.single_run(job, seed)), index)
                if setting.numbers:
                    number = setting.numbers[index]
                    unit = replace(unit, number=number, link=reader.link(job, seed, number))
                units.append(unit)
        return units


def distinct(sweep: Sweep) -> Sweep:
    """With the first unit of each identity."""
    units: dict[str, Unit] = {}
    for unit in sweep.units:
        units.setdefault(unit.id, unit)
    return replace(sweep, units=list(units.values()))


def _agreed(one: LaunchRequest, other: LaunchRequest) -> LaunchRequest:
    """A sweep has one launcher. It writes a report if any of its jobs asks for one."""
    ours, theirs = (
        {"hydra/launcher": launch.backend, "hydra.verbose": launch.verbose, **launch.options} for launch in (one, other)
    )
    for key in ours | theirs:
        require(
            key == "report" or ours.get(key) == theirs.get(key),
            f"{key} differs within this sweep, and a launch has only one: give it on the command line",
        )
    return other if other.options.get("report") else one


def product(axes: dict[str, Axis]) -> Iterator[Setting]:
    """Every combination of the axes' values. Seeds that are given as numbers stay together."""
    seeds: Sequence[int] = []
    if "seed" in axes and any(re.fullmatch(r"-?\d+", value) for value in axes["seed"].values):
        seeds = checked_seeds(seed_numbers(axes["seed"].values))
        axes = {name: axis for name, axis in axes.items() if name != "seed"}
    cells = math.prod(len(axis.overrides()) for axis in axes.values())
    require(cells * (len(seeds) or 1) <= MAX_UNITS, TOO_MANY_UNITS)
    for overrides in itertools.product(*(axis.overrides() for axis in axes.values())):
        yield Setting(list(overrides), seeds)


def seed_numbers(values: Sequence[str]) -> list[int]:
    for value in values:
        require(re.fullmatch(r"0|-?[1-9]\d*", value), f"seed={value}: expected an integer without leading zeros")
    return [int(value) for value in values]


def checked_seeds(seeds: Sequence[int]) -> Sequence[int]:
    require(len(seeds), "the list of seeds is empty")
    require(len(seeds) <= MAX_UNITS, TOO_MANY_UNITS)
    for seed in seeds:
        require(type(seed) is int and 0 <= seed <= MAX_SEED, f"seed={seed}: must be an integer from 0 to {MAX_SEED}")
    require(len(set(seeds)) == len(seeds), "the list of seeds repeats a value")
    return seeds
