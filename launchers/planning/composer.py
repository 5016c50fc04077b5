"""Composes jobs as stock Hydra does, and shares the work that they have in common.

Hydra merges the files that a job's overrides choose, and then sets the values that they give. So jobs that choose the
same files share the merging, and jobs whose files say the same about Hydra itself share the `hydra` node.
"""

import contextlib
import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from hydra.core.config_loader import ConfigLoader
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.config_source import ConfigLoadError
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from replab.launchers.model.config import Config
from replab.launchers.model.errors import InputError, require
from replab.launchers.planning import hydra_internals
from replab.launchers.planning.overrides import read


@dataclass(frozen=True)
class Merged:
    """The files that some overrides choose, before any value is set. Jobs share it, so nothing may change it."""

    task: DictConfig
    hydra: DictConfig
    #: The option of each config group.
    choices: DictConfig
    files: list[Path]


@dataclass(eq=False)
class Job:
    overrides: Sequence[str]
    #: The config without its `hydra` node. It is this job's own.
    task: DictConfig
    merged: Merged

    @cached_property
    def written(self) -> Config:
        """The task's values, with interpolations as they are written."""
        return cast(Config, OmegaConf.to_container(self.task))

    @cached_property
    def interpolations(self) -> dict[tuple[Any, ...], str]:
        """Each text of the task that holds one, by the keys that lead to it."""
        return dict(interpolations_in(self.written))

    @contextlib.contextmanager
    def running(
        self, overrides: Sequence[str] | None = None, of_hydra: Mapping[str, Any] | None = None
    ) -> Iterator[DictConfig]:
        """Gives the job its `hydra` node for a while, so that interpolations resolve as they would in the job.

        `overrides` take the place of the job's own, and `of_hydra` has values for dotted keys of that node.
        """
        hydra = self.merged.hydra
        parsed = map(read, self.overrides if overrides is None else overrides)
        of_task = [override for override in parsed if not override.is_hydra_override()]
        own = {
            "overrides.task": [override.input_line for override in of_task],
            "job.override_dirname": hydra_internals.override_dirname(of_task, hydra),
            "runtime.choices": self.merged.choices,
        }
        outer = HydraConfig.instance().cfg
        with hydra_internals.attached(hydra, self.task), hydra_internals.swapped(hydra, own | dict(of_hydra or {})):
            HydraConfig.instance().cfg = self.task  # type: ignore[assignment]
            try:
                yield hydra
            finally:
                HydraConfig.instance().cfg = outer

    def resolving(self) -> contextlib.AbstractContextManager[object]:
        """As `running`, for reading the task alone. Without interpolations, that needs no `hydra` node."""
        return self.running() if self.interpolations else contextlib.nullcontext()

    def whole(self) -> DictConfig:
        """A config of its own with the `hydra` node, as stock Hydra composes it."""
        with self.running():
            return copy.deepcopy(self.task)


class Composer:
    def __init__(self, loader: ConfigLoader, config_name: str | None, fixed: Sequence[str] = ()) -> None:
        """Every job begins with the overrides `fixed`."""
        self.loader, self.config_name, self.fixed = loader, config_name, list(fixed)
        self._search_path = self._search_path_in(fixed)
        self._merged: dict[tuple[str, ...], Merged] = {}
        self._hydra_nodes: dict[object, DictConfig] = {}
        self._files: dict[str | None, hydra_internals.ConfigFiles] = {}

    @property
    def files(self) -> hydra_internals.ConfigFiles:
        if self._search_path not in self._files:
            with config_errors():
                found = hydra_internals.ConfigFiles(self.loader, self.config_name, self._search_path)
            self._files[self._search_path] = found
        return self._files[self._search_path]

    def choices(self, group: str) -> list[str]:
        """The options of a config group. A key that is no group has none."""
        return self.files.options(group)

    def job(self, overrides: Sequence[str]) -> Job:
        overrides = [*self.fixed, *overrides]
        merged = self.merged(overrides)
        job = Job(overrides, copy.deepcopy(merged.task), merged)
        with config_errors(), hydra_internals.attached(merged.hydra, job.task):
            for text in filter(self.is_value, overrides):
                try:
                    self.set_value(read(text), job.task)
                except (TypeError, ValueError) as error:  # Hydra lets these out where a key leads into a list.
                    raise InputError(f"cannot apply {text}: {_headline(error)}") from error
        return job

    def merged(self, overrides: Sequence[str]) -> Merged:
        self._search_path = self._search_path_in(overrides)
        chosen = tuple(text for text in overrides if not self.is_value(text))
        if chosen not in self._merged:
            with config_errors():
                self._merged[chosen] = self.merge(chosen)
        return self._merged[chosen]

    def is_value(self, text: str) -> bool:
        """Whether an override sets a value of the task, by Hydra's own rule."""
        override = read(text)
        if override.is_hydra_override() or override.key_or_group == "hydra":
            return False
        return isinstance(override.value(), dict) or not self.files.is_group(override.key_or_group)

    def set_value(self, override: Override, task: DictConfig) -> None:
        hydra_internals.apply_override(override, task)

    def merge(self, chosen: Sequence[str]) -> Merged:
        defaults = self.files.defaults(list(map(read, chosen)))
        of_hydra = [text for text in chosen if read(text).key_or_group.startswith("hydra")]
        key = (*self.files.about_hydra(defaults), *of_hydra)
        if key in self._hydra_nodes:
            task = self.files.merge_task(defaults)
        else:
            task = self._compose_whole(chosen)
            self._hydra_nodes[key] = hydra_internals.detach_hydra(task)
        choices = OmegaConf.create(defaults.overrides.known_choices)
        return Merged(task, self._hydra_nodes[key], choices, self.files.paths(defaults))

    def _compose_whole(self, chosen: Sequence[str]) -> DictConfig:
        try:
            return self.loader.load_configuration(self.config_name, list(chosen), RunMode.RUN)
        except KeyError as error:
            require(type(error) is not KeyError, f"hydra.job.env_copy names {error}, which is not set")
            raise

    @staticmethod
    def _search_path_in(overrides: Sequence[str]) -> str | None:
        return next((text for text in overrides if read(text).key_or_group == "hydra.searchpath"), None)


def interpolations_in(value: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], str]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from interpolations_in(item, (*path, key))
    elif isinstance(value, str) and "${" in value:
        yield path, value


@contextlib.contextmanager
def config_errors() -> Iterator[None]:
    """Turn the many-line errors of Hydra and OmegaConf into one line each."""
    try:
        yield
    except MissingConfigException as error:
        choices = f"; choose from: {', '.join(error.options)}" if error.options else ""
        raise InputError(f"there is no config {error.missing_cfg_file!r}{choices}") from error
    except (HydraException, OmegaConfBaseException, ConfigLoadError, ValueError) as error:
        if str(error).startswith("Could not override") and (key := getattr(error.__cause__, "full_key", None)):
            raise InputError(f"the config has no key {key}. --help lists its keys") from error
        causes = [_headline(cause) for cause in (error, error.__cause__) if cause and str(cause)]
        raise InputError(": ".join(dict.fromkeys(causes))) from error


def _headline(error: BaseException) -> str:
    line = str(error).strip().replace(":\n", ": ").splitlines()[0].rstrip(".")
    key = getattr(error, "full_key", None)
    return f"{line} (at {key})" if key else line
