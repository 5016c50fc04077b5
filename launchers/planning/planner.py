"""From a command line to units. Each cell is composed before anything runs, so later edits change nothing."""

import itertools
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence

from replab.launchers.model.errors import require
from replab.launchers.model.sweep import Sweep
from replab.launchers.model.units import Cell, Unit
from replab.launchers.planning.identity import told_apart
from replab.launchers.planning.overrides import MAX_CELLS, MAX_UNITS, TOO_MANY_UNITS, Axis
from replab.launchers.planning.study import BaseStudy

MAX_SEED = 2**32 - 1
DEVICES = ("cpu", "cuda", "mps")
TOO_MANY_CELLS = f"a sweep is limited to {MAX_CELLS:,} combinations of settings"
#: The overrides of one setting, and its seeds. No seeds means those that the overrides or the study plan.
Setting = tuple[list[str], Sequence[int]]


class Planner(ABC):
    """Turns overrides into units. Studies have one, and Hydra applications another."""

    def __init__(self, study: BaseStudy, command: str) -> None:
        self.study, self.command = study, command
        #: See `Sweep.former`.
        self.former: dict[str, Cell] = {}

    @abstractmethod
    def choices(self, group: str) -> list[str]:
        """The options of a config group. A key that is no group has none."""

    @abstractmethod
    def units(self, overrides: list[str], seeds: Sequence[int]) -> list[Unit]:
        """The units of one setting. They share a cell, unless the config is computed from the seed."""

    @abstractmethod
    def empty_sweep(self, settings: Sequence[list[str]]) -> Sweep:
        """A sweep without units, with the launcher's keys and the back end that these settings agree on."""


def units_of(planner: Planner, settings: Iterable[Setting]) -> list[Unit]:
    """Each unit once, in the order of the settings."""
    units: list[Unit] = []
    cells: set[str] = set()
    for overrides, seeds in settings:
        require(len(units) + len(seeds) <= MAX_UNITS, TOO_MANY_UNITS)
        units += (more := planner.units(overrides, seeds))
        cells |= {unit.cell.id for unit in more}
        require(len(units) <= MAX_UNITS, TOO_MANY_UNITS)
        require(len(cells) <= MAX_CELLS, TOO_MANY_CELLS)
    distinct: dict[str, Unit] = {}
    for unit in told_apart(units):
        distinct.setdefault(unit.id, unit)
    return list(distinct.values())


def product(axes: dict[str, Axis]) -> Iterator[Setting]:
    """Every combination of the axes' values. Seeds that are given as numbers stay together."""
    seeds: list[int] = []
    if "seed" in axes and any(re.fullmatch(r"-?\d+", value) for value in axes["seed"].values):
        seeds = seed_numbers(axes["seed"].values)
        axes = {name: axis for name, axis in axes.items() if name != "seed"}
    cells = math.prod(len(axis.overrides()) for axis in axes.values())
    require(cells * len(seeds) <= MAX_UNITS, TOO_MANY_UNITS)
    require(cells <= MAX_CELLS, TOO_MANY_CELLS)
    for overrides in itertools.product(*(axis.overrides() for axis in axes.values())):
        yield list(overrides), seeds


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
