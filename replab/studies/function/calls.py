"""The ways to launch a function's study: from the command line, from Python, and as another study's upstream."""

import numbers
import re
import shlex
import sys
import threading
from enum import Enum
from functools import lru_cache
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, NoReturn

from replab.commands.outcome import conclude
from replab.commands.study_command import run_command
from replab.launchers.execution.local.result import metrics_and_facts
from replab.launchers.model.attempt import Status
from replab.launchers.model.config import Config, differing, flatten, map_text, without
from replab.launchers.model.errors import InputError, require
from replab.launchers.model.units import Cell, Unit
from replab.launchers.model.values import literal, plain
from replab.launchers.planning.composer import Job
from replab.launchers.planning.hydra_internals import globals_kept
from replab.launchers.planning.identity import stored_overrides
from replab.launchers.planning.overrides import MAX_UNITS, TOO_MANY_UNITS, as_text, read
from replab.launchers.planning.planner import Planner
from replab.launchers.planning.study_composer import StudyComposer
from replab.launchers.planning.study_reader import StudyReader
from replab.launchers.terminal import say, warn
from replab.launchers.terminal.exits import exit_on_error
from replab.pipeline.launch import launch
from replab.studies import scripts
from replab.studies.assignments import refuse_assignments
from replab.studies.function import FunctionStudy, Need, cells, studies_in
from replab.studies.function.config_class import written

if TYPE_CHECKING:
    import pandas as pd

#: Hydra's state is global, so threads that sweep take turns.
_one_at_a_time = threading.RLock()
#: The studies whose definitions this launch has taken. A notebook's globals may change before the next one.
_current: set[FunctionStudy] = set()


def run_from_command_line(study: FunctionStudy) -> NoReturn:
    if script := scripts.main_script(study.function):
        study.start = scripts.Start.of(script, [word for word in sys.argv if re.match(r"[^-].*=|~", word)])
    with exit_on_error():
        _warn_of_changing_defaults(study)
        _carry_if_needed(study)
    run_command(study)


def run_from_python(study: FunctionStudy, settings: Config) -> "pd.DataFrame":
    import pandas as pd

    from replab.analysis.tables.frames import result_frame

    with _one_at_a_time, globals_kept():
        reader = PythonReader(study)
        overrides = [reader.override(key, value, sweeps=True) for key, value in settings.items()]
        planner = Planner(reader, shlex.join([f"{study.name}.sweep", *stored_overrides(overrides)]))
        vars(study).pop("registration", None)  # It may have been locked since the last call.
        study.start = None
        _current.clear()
        _carry_if_needed(study)
        result = launch(planner, overrides)
    if result.sweep.options.foreground:
        [unit] = result.sweep.units
        return pd.DataFrame(
            [{"seed": unit.seed} | flatten(unit.cell.settings) | metrics_and_facts(result.returned, {})[0]]
        )
    if result.sweep.options.dry_run:
        conclude(result)
    elif not result.complete:
        lacking = ", ".join(
            f"{count} {status}" for status, count in result.counts.items() if status != Status.SUCCEEDED
        )
        warn(f"some units have no row ({lacking}). {result.sweep.key('retry')}=True runs failed ones again")
    elif "experiment" in settings:
        say(result.summary)
    return result_frame(result.evidence, result.sweep.units)


def upstream_unit(need: Need, seed: int) -> Unit:
    reader, settings = PythonReader(need.study), dict(need.settings)
    if need.study not in _current:
        _carry_if_needed(need.study)
    seeds = [settings.pop("seed", seed)]
    overrides = [reader.override(key, value, sweeps=False) for key, value in settings.items()]
    return Planner(reader).units(overrides, seeds)[0]


class PythonReader(StudyReader):
    """Reads settings that were given as Python's values. They pass through overrides, and get their types back."""

    def __init__(self, study: FunctionStudy) -> None:
        super().__init__(_composer(study))
        self.config = study.config
        #: Each value as it was given, by its key and by what its override says.
        self.given: dict[tuple[str, str], Any] = {}

    def override(self, key: str, value: Any, sweeps: bool) -> str:
        values = value if sweeps and isinstance(value, list | range) else [value]
        require(values, f"{key} has no values")
        require(len(values) <= MAX_UNITS, TOO_MANY_UNITS)
        return f"{key}={','.join(self._text(key, one) for one in values)}"

    def _text(self, key: str, value: Any) -> str:
        _require_writable(key, value)
        if isinstance(value, str) and (key in ("seed", "experiment") or value in self.composer.choices(key)):
            return value
        text = as_text(map_text(written(value), literal))
        if type(value) not in (int, float, str, bool):
            self.given[key, repr(read(f"{key}={text}").value())] = value
        return text

    def cell(self, job: Job, seed: int) -> tuple[Cell, dict[str, str]]:
        cell, variables = super().cell(job, seed)
        for override in map(read, job.overrides):
            if (given := (override.key_or_group, repr(override.value()))) in self.given:
                cell = cells.with_types(self.config, cell, override.key_or_group, self.given[given])
        return cell, variables


@lru_cache(maxsize=16)
def _composer(study: FunctionStudy) -> StudyComposer:
    """It is kept, since a loop of small sweeps would spend most of its time in Hydra's composition."""
    _warn_of_changing_defaults(study)
    composer = StudyComposer(study)
    composer.replace_dicts = True
    return composer


def _require_writable(key: str, value: Any) -> None:
    """A setting goes through an override and into tables, so it has to be a plain value."""
    if isinstance(value, dict | list | tuple | set | frozenset):
        for name in value if isinstance(value, dict) else ():
            unchanged = list(read(f"key={as_text({written(name): 0})}").value()) == [written(name)]  # type: ignore[arg-type]
            require(unchanged, f"{key}: an override cannot write the key {name!r}")
        for item in value.values() if isinstance(value, dict) else value:
            _require_writable(key, item)
    elif not (
        value is None or isinstance(value, str | numbers.Real | Enum | PurePath) or getattr(value, "shape", 1) == ()
    ):
        raise InputError(
            f"{key}={value!r} cannot be a setting, which is made of numbers, text, lists and dicts. Sweep an array as "
            "`.tolist()`, and give a dataclass as a dict. For any other object, give a name and look it up"
        )


def _warn_of_changing_defaults(study: FunctionStudy) -> None:
    first, second = (flatten(without(plain(study.config.defaults), study.outside_identity)) for _ in range(2))
    if keys := differing(first, second):
        warn(
            f"the default of {keys[0]} is never the same, so no sweep resumes. If it is a mere name, add ignore={keys}"
        )


def _carry_if_needed(study: FunctionStudy) -> None:
    """A study that a worker can neither import nor reach by running its script again travels by cloudpickle."""
    names, study.definition = study.names, None
    _current.add(study)
    importable = names["__name__"] != "__main__" and studies_in(names).get(study.name) is study and "__file__" in names
    if not (importable or study.start):
        from replab.studies.notebook import Definition

        study.definition = Definition(study, study.name, names.get("__file__"))
    if not study.start:
        refuse_assignments(study.source())
