"""A command as a study, and the reader of its jobs."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path

from hydra.core.config_store import ConfigStore
from omegaconf import MISSING

from replab.launchers.evidence.run import Run
from replab.launchers.model import secrets
from replab.launchers.model.config import Config, flatten, without
from replab.launchers.model.errors import InputError, require
from replab.launchers.model.options import OPTION_KEYS, About
from replab.launchers.model.source import Source
from replab.launchers.model.units import UNKNOWN_SECONDS, Cell, Delivery
from replab.launchers.model.values import encode, entries, literal, plain
from replab.launchers.planning.composer import Job
from replab.launchers.planning.overrides import Axis
from replab.launchers.planning.planner import Setting
from replab.launchers.planning.schema import PLANNING_KEYS, LaunchConfig
from replab.launchers.planning.study import CONF
from replab.launchers.planning.study_reader import StudyReader
from replab.studies.command import program
from replab.studies.command.program import WORDS, filled, placeholders_in
from replab.studies.command.scripts import require_program, scripts_in
from replab.studies.script_study import ScriptStudy

#: Placeholders that every command has.
GIVEN = ("seed", "folder")
RESERVED = (*PLANNING_KEYS, *GIVEN, WORDS, "hardware", "hydra")
#: The patterns decide what a result is, as code does. So a cell stores them, outside its identity.
PATTERNS = "read patterns"
DEFAULT_SEEDS = range(5)


@dataclass(eq=False)
class CommandStudy(ScriptStudy):
    words: list[str]
    name: str = ""
    #: The keys' default values, as Hydra will compose them.
    defaults: Config = field(default_factory=dict)
    #: Patterns that read metrics from the output.
    read: Sequence[str] = ()
    planned_seeds: Sequence[int] = ()
    seconds: float = UNKNOWN_SECONDS
    devices: Sequence[str] = ()
    #: The study file, if there is one.
    file: Path | None = None
    config_dir = CONF / "function"

    def __post_init__(self) -> None:
        require(self.words, "the command is empty: put the program and its arguments after `--`")
        self.scripts = scripts_in(self.words)
        self.name = self.name or self._name_of_program()
        require(re.fullmatch(r"\w[\w .-]*", self.name), f"{self.name} cannot name a study: choose a name with --name")
        self.placeholders = [key for key in placeholders_in(self.words) if key not in GIVEN]
        self.own_keys = list(dict.fromkeys([*self.defaults, *(key.partition(".")[0] for key in self.placeholders)]))
        for key in self.own_keys:
            advice = "; a study file names its seeds as `seeds`" if key == "seed" else ", so give yours another"
            require(key not in RESERVED, f"the launcher has a key of the name {key}{advice}")
        for key in flatten(self.defaults):
            self.require_used(key)
        for pattern in self.read:
            _check_pattern(pattern)
        self.planned_seeds = self.planned_seeds or (DEFAULT_SEEDS if self.uses("seed") else [0])

    def _name_of_program(self) -> str:
        path = Path(self.scripts[0].name if self.scripts else self.words[0])
        return path.parent.name if path.stem == "__main__" and path.parent.name else path.stem

    def uses(self, key: str) -> bool:
        """Whether a dotted key reaches the command, by a placeholder or through a default's interpolation."""
        used = [*placeholders_in(self.words), *re.findall(r"\$\{\.*([\w.-]+)\}", str(self.defaults))]
        return any(f"{key}.".startswith(f"{name}.") or name.startswith(f"{key}.") for name in used)

    def require_used(self, key: str) -> None:
        require(self.uses(key), f"the command does not use {key}: put {{{key}}} into it, or leave that key out")

    @property
    def about(self) -> About:
        about = replace(super().about, read=tuple(self.read))
        # With no script, the program itself is all that is known of its code, also in a folder of the system's.
        found = None if self.scripts or placeholders_in(self.words[:2]) else shutil.which(self.words[0])
        return replace(about, inputs=(*about.inputs, os.path.abspath(found))) if found else about  # noqa: PTH100

    @property
    def typed_name(self) -> str:
        return str(self.file or f"{self.name}.study.yaml")

    @property
    def protocol_file(self) -> Path:
        if self.file:
            return self.file.with_name(f"{stem_of(self.file)}.protocol.yaml")
        return Path(f"{self.name}.protocol.yaml")

    def source(self) -> Source:
        return self._source

    @cached_property
    def _source(self) -> Source:
        loader, here = f"{program.__name__}:Program", str(Path.cwd())
        if not self.scripts:
            return Source(loader, [], [here], [], self.name, self.name, behind=[here])
        first, *others = self.scripts
        path = list(dict.fromkeys([first.home, *(script.home for script in others), here]))
        typed = os.path.relpath(Path(first.home, first.name))
        by_name = [script.name for script in others]
        return Source(loader, [], path, [], first.name, typed, by_name, behind=path)

    def files_named_by(self, cell: Cell) -> list[str]:
        scripts = scripts_in(self._words_of(cell.config | cell.resources))
        paths = [*(Path(script.home, script.name) for script in scripts), *filter(None, [self.file])]
        return [os.path.relpath(path, self._source.path[0]) for path in paths]

    def register_schemas(self) -> None:
        keys = asdict(LaunchConfig(planned_seeds=list(self.planned_seeds)))
        keys = {key: value for key, value in keys.items() if key not in self.own_keys}
        own: Config = {}
        for key in self.placeholders:
            *parents, last = key.split(".")
            node = own
            for parent in parents:
                if not isinstance(node.get(parent), dict):
                    node[parent] = {}
                node = node[parent]
            node.setdefault(last, MISSING)
        unknown = [key for key in self.outside_identity if not self.uses(key)]
        require(not unknown, f"ignore={unknown}: the config has no such key")
        node = _merged(own, self.defaults) | keys | {WORDS: list(map(_as_written, self.words))}
        ConfigStore.instance().store(name="function_schema", node=node)

    def plan_composed(self, config: Config) -> Cell:
        return self.plan(config)

    def plan(self, config: Config) -> Cell:
        hardware, values = config["hardware"], {key: config[key] for key in self.own_keys}
        usable = not self.devices or hardware["device"] in self.devices
        require(usable, f"hardware={hardware['name']}: {self.name} computes on {' or '.join(self.devices)}")
        require_program(self._words_of(values))
        exact = without(values, self.outside_identity)
        counted = flatten(exact)
        ignored = {key: plain(value) for key, value in flatten(values).items() if key not in counted}
        line = " ".join(f"'{word}'" if " " in word else word for word in config[WORDS])
        settings = plain(exact) | {WORDS: line} | ({} if hardware["device"] == "cpu" else {"hardware": hardware})
        delivery = Delivery(encode(exact | {WORDS: config[WORDS], PATTERNS: list(self.read)}))
        labels = {"method": self.name}
        return Cell(labels, settings, outputs=None, resources=ignored, seconds=self.seconds, delivery=delivery)

    def config_change(self, stored: Cell, cell: Cell) -> str:
        before, now = (entries(found.delivery.exact) for found in (stored, cell))
        if len(before[WORDS]) != len(now[WORDS]):  # Its identity has them as one line.
            return "the command's words"
        return "the patterns of `read`" if before[PATTERNS] != now[PATTERNS] else super().config_change(stored, cell)

    def _words_of(self, values: Config) -> list[str]:
        return filled(self.words, values | dict.fromkeys(GIVEN, "0"))

    def run_unit(self, run: Run, verbose: bool | str | list[str] = False) -> None:
        self.run(run)

    def run(self, run: Run) -> None:
        program.run_program(run)


class CommandReader(StudyReader):
    """Refuses the keys that would not reach the program, and the placeholders that no key fills."""

    study: CommandStudy

    def axes(self, arguments: Sequence[str], multirun: bool) -> dict[str, Axis]:
        if "device" not in self.study.own_keys:
            arguments = [re.sub("^device=", "hardware=", argument) for argument in arguments]
        return super().axes(arguments, multirun)

    def job(self, setting: Setting) -> Job:
        study = self.study
        for key in (re.match(r"[+~]*([^=]*)", text)[1] for text in setting.overrides):  # type: ignore[index]
            if re.split(r"[./]", key)[0] not in (*OPTION_KEYS, *PLANNING_KEYS, "hardware", "hydra"):
                study.require_used(key)
        job = super().job(setting)
        for key in (key for key, value in flatten(job.written).items() if value == MISSING):
            raise InputError(f"{{{key}}} has no value: give one as {key}=..., or write {{{{{key}}}}} for plain braces")
        if not study.uses("seed") and len(setting.seeds or self.seeds(job)) > 1:
            raise InputError("the command does not use seed, so its seeds would all be the same: put {seed} into it")
        return job


def stem_of(file: Path) -> str:
    return file.stem.removesuffix(".study")


def _check_pattern(pattern: str) -> None:
    try:
        names = set(re.compile(pattern).groupindex)
    except re.error as error:
        raise InputError(f"the pattern {pattern} is no regular expression: {error}") from error
    require(names - {"step"}, rf"the pattern {pattern} names no metric: give it a group such as (?P<loss>\S+)")


def _merged(base: Config, over: Config) -> Config:
    both = {key: _merged(base[key], over[key]) for key in over if isinstance(base.get(key), dict) and over[key]}
    return base | over | both


def _as_written(word: str) -> str:
    """For the config. A secret that the shell has put into a word is read from its variable, and so never stored."""
    parts = re.split(r"(\$\{oc\.env:\w+\})", secrets.concealed(word, secrets.in_environment()))
    return "".join(part if index % 2 else literal(part) for index, part in enumerate(parts))
