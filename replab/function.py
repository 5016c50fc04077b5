"""A study that is one function: `@replab.study`."""

import dataclasses
import re
import sys
import typing
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf

from replab import scripts
from replab.launchers.evidence.run import Run
from replab.launchers.model.config import Config, flatten, without
from replab.launchers.model.errors import InputError, require
from replab.launchers.model.source import Source
from replab.launchers.model.units import Cell
from replab.launchers.planning.hydra_internals import make_writable
from replab.launchers.planning.schema import LAUNCH_KEYS, PLANNING_KEYS, LaunchConfig
from replab.launchers.planning.study import CONF
from replab.launchers.terminal.exits import exit_on_error
from replab.packaged import Study, main

Function = Callable[[Any, Run], Any]


def study(
    config: type,
    *,
    seeds: Iterable[int] = range(5),
    devices: Sequence[str] = ("cpu",),
    ignore: Sequence[str] = (),
    metric: str = "",
    lower_is_better: Sequence[str] = (),
    seconds: float = 60.0,
) -> Callable[[Function], "FunctionStudy"]:
    """Make a study of `function(config, run)`, which returns its metrics. Calling it bare reads the command line.

    `config` is a dataclass. `seeds` are what `seed=range` stands for. `devices` are those that the function can use as
    `run.device`. `ignore` names keys that cannot change a result, such as paths. `metric` is what sweeps are compared
    by, and `seconds` is a unit's rough duration, by which short ones share a cluster job.
    """
    if not (isinstance(config, type) and dataclasses.is_dataclass(config)):
        raise TypeError("replab.study takes the dataclass of the config, as in @replab.study(Config)")

    def decorate(function: Function) -> FunctionStudy:
        made = FunctionStudy(function, config, list(seeds), _listed(devices), seconds)
        made.outside_identity, made.metric, made.lower_is_better = _listed(ignore), metric, _listed(lower_is_better)
        return made

    return decorate


def _listed(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


@dataclasses.dataclass(eq=False)
class FunctionStudy(Study):
    function: Function
    schema: type
    planned_seeds: list[int]
    devices: list[str]
    seconds: float
    config_dir = CONF / "function"

    def __post_init__(self) -> None:
        self.name, self.__doc__ = self.function.__name__, self.function.__doc__
        self.module = sys.modules.get(self.function.__module__) or sys.modules["__main__"]
        self.keys = [field.name for field in dataclasses.fields(self.schema)]

    def __call__(self, *arguments: Any) -> Any:
        """With a config and a run, the plain function."""
        if arguments:
            return self.function(*arguments)
        if scripts.Launched.expected:
            raise scripts.Launched(self)
        with exit_on_error():
            self.source()
        return main(self)

    @property
    def protocol_file(self) -> Path:
        """Beside the script, and named after the function or else after the script."""
        script = Path(self.source().script)
        named = script.with_name(f"{self.name}.protocol.yaml")
        return named if named.exists() or len(studies_in(self.module)) > 1 else script.with_suffix(".protocol.yaml")

    def source(self) -> Source:
        return scripts.source_of(self.module, f"{__name__}:load", self.name)

    def register_schemas(self) -> None:
        require(re.fullmatch(r"\w+", self.name), "a study needs a function with a name")
        taken = sorted({*LAUNCH_KEYS, *PLANNING_KEYS, "hardware", "hydra"}.intersection(self.keys) - {"seed"})
        require(not taken, f"{', '.join(taken)}: the launcher has a key of that name, so rename the config's")
        unknown = [key for key in self.outside_identity if key.partition(".")[0] not in self.keys]
        require(not unknown, f"ignore={unknown}: the config has no such key")
        hints = typing.get_type_hints(self.schema)
        fields: list[Any] = [
            (key.name, hints[key.name], dataclasses.field(default=key.default, default_factory=key.default_factory))
            for key in dataclasses.fields(self.schema)
            if key.name != "seed"
        ]
        fields.append(("planned_seeds", list[int], dataclasses.field(default_factory=self.planned_seeds.copy)))
        whole = dataclasses.make_dataclass("Config", fields, bases=(LaunchConfig,), kw_only=True)
        ConfigStore.instance().store(name="function_schema", node=whole)

    def plan(self, config: Config) -> Cell:
        hardware = config["hardware"]
        usable = f"{self.name} computes on {' or '.join(self.devices)}; @replab.study(devices=...) names others"
        require(hardware["device"] in self.devices, f"hardware={hardware['name']}: {usable}")
        own = {key: config[key] for key in self.keys if key != "seed"}
        try:
            self._instance(own, 0)
        except Exception as error:
            raise InputError(f"{self.schema.__name__} refuses these settings: {error}") from error
        settings = without(own, self.outside_identity)
        resources = {key: value for key, value in flatten(own).items() if key not in flatten(settings)}
        settings |= {"hardware": hardware} if hardware["device"] != "cpu" or len(self.devices) > 1 else {}
        return Cell({"method": self.name}, settings, outputs=None, resources=resources, seconds=self.seconds)

    def run(self, run: Run) -> Any:
        if run.device != "cpu":
            run.facts["device"] = run.device
        return self.function(self._instance(without(run.config, ["hardware"]), run.seed, run.resources), run)

    def _instance(self, values: Config, seed: int, resources: Config | None = None) -> Any:
        config = OmegaConf.structured(self.schema)
        make_writable(config)
        for key, value in (values | ({"seed": seed} if "seed" in self.keys else {}) | (resources or {})).items():
            OmegaConf.update(config, key, scripts.literal(value))
        return OmegaConf.to_object(config)


def studies_in(module: Any) -> dict[str, FunctionStudy]:
    found = (value for value in vars(module).values() if isinstance(value, FunctionStudy))
    return {study.name: study for study in found if study.module is module}


def load(script: str, package: str, name: str | None = None) -> FunctionStudy:
    found = studies_in(scripts.load(script, package)[0])
    require(found, f"{script} has no @replab.study function at its top level")
    require(name in found or (not name and len(found) == 1), f"{script} has the studies {', '.join(found)}: name one")
    return found[name or next(iter(found))]
