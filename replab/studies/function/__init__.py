"""A study that is one function: `@replab.study`. A unit loads this module, so Hydra is imported only on use."""

import dataclasses
import inspect
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from replab.launchers.evidence.run import Run
from replab.launchers.execution.local.task import current_run, inherited_task
from replab.launchers.model.config import Config
from replab.launchers.model.errors import FROM_THE_UNIT, InputError, ReplabError, require
from replab.launchers.model.source import Source
from replab.launchers.model.units import UNKNOWN_SECONDS, Cell, Unit
from replab.launchers.planning.study import CONF, BaseStudy
from replab.studies import scripts
from replab.studies.function import cells
from replab.studies.function.config_class import ConfigClass
from replab.studies.script_study import ScriptStudy

if TYPE_CHECKING:
    import pandas as pd

Function = Callable[[Any, Run], Any]
Needs = Callable[[Any], Mapping[str, "Need"]]
#: These keys of the launcher decide which units there are, so a config cannot have them too.
RESERVED = ("planned_seeds", "sweep", "seeds_per_job", "hardware", "hydra")


def study(
    config: type,
    *,
    seeds: Iterable[int] = range(5),
    devices: Sequence[str] = ("cpu",),
    ignore: Sequence[str] = (),
    metric: str = "",
    lower_is_better: Sequence[str] = (),
    seconds: float = UNKNOWN_SECONDS,
    varying: Sequence[str] = (),
    inputs: Sequence[str | Path] = (),
    not_inputs: Sequence[str | Path] = (),
    needs: Needs | None = None,
) -> Callable[[Function], "FunctionStudy"]:
    """Makes a study of `function(config, run)`, which returns its metrics.

    Args:
        config: The dataclass of the function's settings.
        seeds: What `seed=range` stands for.
        devices: Those that the function can use as `run.device`.
        ignore: Keys that cannot change a result, such as the place of a cache.
        metric: What sweeps are compared by. The default is the first that a unit returns.
        lower_is_better: The metrics that are better when lower.
        seconds: A unit's rough duration. Short ones share a cluster job.
        varying: Metrics that differ between two runs of one unit, such as timings.
        inputs: Paths or globs of data that a service reads for the unit, where replab cannot see it.
        not_inputs: Globs of files, or `$NAME`s of variables, that are read but cannot change a result.
        needs: Takes a config, and names the units that it builds on: `lambda config: {"base": other.unit()}`.
    """
    if not (isinstance(config, type) and dataclasses.is_dataclass(config)):
        raise TypeError("replab.study takes the dataclass of the config, as in @replab.study(Config)")

    def decorate(function: Function) -> FunctionStudy:
        if not hasattr(function, "__name__"):
            raise TypeError(f"replab.study takes a function, which names the study: call {function!r} from one")
        made = FunctionStudy(function, ConfigClass(config), list(seeds), _listed(devices), seconds, needs)
        made.outside_identity, made.metric, made.lower_is_better = _listed(ignore), metric, _listed(lower_is_better)
        made.varying, made.inputs, made.not_inputs = _listed(varying), _listed(inputs), _listed(not_inputs)
        return made

    return decorate


def _listed(names: Sequence[str | Path] | Path) -> list[str]:
    return [str(names)] if isinstance(names, str | Path) else list(map(str, names))


@dataclasses.dataclass(frozen=True)
class Need:
    """A unit of a study, as `needs` names it."""

    study: "FunctionStudy"
    settings: Config


@dataclasses.dataclass(eq=False, repr=False)
class FunctionStudy(ScriptStudy):
    function: Function
    config: ConfigClass
    planned_seeds: list[int]
    devices: list[str]
    seconds: float
    needs: Needs | None = None
    config_dir = CONF / "function"

    def __post_init__(self) -> None:
        self.name, self.__doc__ = self.function.__name__, self.function.__doc__
        self.own_keys = [field.name for field in dataclasses.fields(self.config.kind)]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"definition": None}

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        """Reads the command line and runs its sweep. With a config and a run, it is the plain function."""
        if arguments or named:
            return self.function(*arguments, **named)
        scripts.stop_if_loading(self)
        if (task := inherited_task()) and task.study == self.name and set(task.given.overrides) <= set(sys.argv):
            self.run_unit(current_run(), task.verbose)  # A library has started the script again, as part of that unit.
            sys.exit(0)
        from replab.studies.function.calls import run_from_command_line

        return run_from_command_line(self)

    def sweep(self, **settings: Any) -> "pd.DataFrame":
        """Runs the units that have no result yet, and returns one row for each that has, as `load_runs` does.

        A list or a range sweeps its values, and any other value is one setting. The launcher's keys, such as `workers`
        or `output_dir`, are keywords too. Bad input raises `InputError`.
        """
        scripts.stop_if_loading(self)
        from replab.studies.function.calls import run_from_python
        from replab.studies.function.errors import in_brief

        try:
            return run_from_python(self, settings)
        except (ReplabError, KeyboardInterrupt) as error:
            if FROM_THE_UNIT in getattr(error, "__notes__", []):
                raise
            brief = in_brief(error)
        raise brief

    def unit(self, **settings: Any) -> Need:
        """For `needs`: this study's unit with these settings. Without `seed`, it has that of the unit that needs it."""
        return Need(self, settings)

    @property
    def names(self) -> dict[str, Any]:
        """The globals of the module that defines the study."""
        return inspect.unwrap(self.function).__globals__

    @property
    def protocol_file(self) -> Path:
        """Beside the script, and named after the function or else after the script."""
        script = Path(self.source().script)
        named = script.with_name(f"{self.name}.protocol.yaml")
        return named if named.exists() or len(studies_in(self.names)) > 1 else script.with_suffix(".protocol.yaml")

    def source(self) -> Source:
        if self.definition:
            return self.definition.source
        return scripts.Script.of(self.names).source(f"{__name__}:load", self.name, self.start)

    def register_schemas(self) -> None:
        from replab.studies.function import schema

        require(re.fullmatch(r"\w+", self.name), "a study needs a function with a name")
        try:
            inspect.signature(self.function, follow_wrapped=False).bind("config", "run")
        except TypeError as error:
            raise InputError(f"define the study as {self.name}(config, run): {error}") from error
        taken = [key for key in self.own_keys if key in RESERVED]
        require(not taken, f"{', '.join(taken)}: the launcher has a key of that name, so rename the config's")
        unknown = [key for key in self.outside_identity if key.partition(".")[0] not in self.own_keys]
        require(not unknown, f"ignore={unknown}: the config has no such key")
        schema.register(self.config, self.planned_seeds)

    def plan_composed(self, config: Config) -> Cell:
        return self.plan(config)

    def plan(self, config: Config) -> Cell:
        hardware = config["hardware"]
        usable = f"{self.name} computes on {' or '.join(self.devices)}; @replab.study(devices=...) names others"
        require(hardware["device"] in self.devices, f"hardware={hardware['name']}: {usable}")
        cell = cells.cell_of(self.name, self.config, config, self.outside_identity)
        chosen = {"hardware": hardware} if hardware["device"] != "cpu" or len(self.devices) > 1 else {}
        return dataclasses.replace(cell, config=cell.config | chosen, seconds=self.seconds)

    def config_change(self, stored: Cell, cell: Cell) -> str:
        return cells.config_change(self.config, stored, cell)

    def needs_of(self, unit: Unit) -> dict[str, tuple[BaseStudy, Unit]]:
        from replab.studies.function.calls import upstream_unit

        named = self.needs(cells.instance_of(self.config, unit.cell, unit.seed)) if self.needs else {}
        fits = isinstance(named, Mapping) and all(isinstance(need, Need) for need in named.values())
        require(fits, f'{self.name}: `needs` must return names and units, as in {{"base": other_study.unit(size=1)}}')
        for need in (need for need in named.values() if need.study.names is self.names):
            need.study.start = self.start  # The same script defines both.
        return {name: (need.study, upstream_unit(need, unit.seed)) for name, need in named.items()}

    def settings_of(self, single_run: Sequence[str]) -> Config:
        from replab.launchers.planning.planner import Planner
        from replab.studies.function.calls import PythonReader

        return Planner(PythonReader(self)).settings_of(single_run)

    def run(self, run: Run) -> Any:
        if run.device != "cpu":
            run.facts["device"] = run.device
        return self.function(cells.instance(self.config, run.config, run.resources, run.seed), run)


@dataclasses.dataclass(frozen=True)
class CallingScript:
    """In a worker: runs a script as Python would, and the unit where the script calls its study."""

    script: str
    package: str
    name: str
    start: scripts.Start

    def run_unit(self, run: Run, verbose: bool | str | list[str]) -> Any:
        returned = []

        def work(called: FunctionStudy) -> None:
            found = called if called.name == self.name else studies_in(called.names)[self.name]
            returned.append(found.run_unit(run, verbose))

        module = self.start.run(run.overrides, work)
        if not returned:  # The script defines the study, and leaves it to others to call.
            work(studies_in(vars(module)).get(self.name) or load(self.script, self.package, self.name))
        return returned[0]


def studies_in(names: dict[str, Any]) -> dict[str, FunctionStudy]:
    found = (value for value in names.values() if isinstance(value, FunctionStudy))
    return {study.name: study for study in found if study.names is names}


def load(script: str, package: str, name: str | None = None, start: Any = None) -> Any:
    if name and start:
        return CallingScript(script, package, name, scripts.Start(*start))
    found = studies_in(vars(scripts.load(script, package)))
    require(found, f"{script} has no @replab.study function at its top level")
    require(name in found or (not name and len(found) == 1), f"{script} has the studies {', '.join(found)}: name one")
    return found[name or next(iter(found))]
