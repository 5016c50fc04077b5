"""Hydra's composition, set up for one study."""

import contextlib
import copy
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import yaml
from hydra import version
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.core.utils import setup_globals
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.config_source import ConfigLoadError, ConfigResult
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from replab.launchers.model.errors import InputError, require
from replab.launchers.model.options import LONG_FORM, OPTION_KEYS
from replab.launchers.planning import hydra_internals, schema
from replab.launchers.planning.overrides import read
from replab.launchers.planning.study import CONF, BaseStudy


class UserConfigSource(hydra_internals.FileSource):
    """A user's folder. Hydra's own source silently misses a `# @package` line behind a BOM or a comment."""

    @staticmethod
    def scheme() -> str:
        return "user"

    def load_config(self, config_path: str) -> ConfigResult:
        path = self.file_of(config_path)
        try:
            text = path.read_text(encoding="utf-8-sig")
            config = OmegaConf.create(text)
        except (UnicodeDecodeError, yaml.YAMLError) as error:
            raise InputError(f"{path} is not valid UTF-8 YAML: {error}") from error
        header = self.header_of("\n".join(re.findall(r"^#\s*@package\b.*", text, re.MULTILINE)))
        require(header["package"] or path.parent.name != "experiment", f"{path} needs the line '# @package _global_'")
        return ConfigResult(self.provider, f"user://{self.path}", config, header)


class Composer:
    #: Whose schemas Hydra's store was given last, and that store's content.
    _registered: ClassVar[tuple[object, object]] = (None, None)

    def __init__(self, study: BaseStudy, config_name: str = "config", user_dir: str | None = None) -> None:
        self.study = study
        self.config_name = config_name
        self._began = datetime.now()
        self._register()
        search_path = hydra_internals.create_config_search_path(f"file://{study.config_dir}")
        before_schemas = SearchPathQuery(provider="schema")
        search_path.prepend("replab", f"file://{CONF / 'common'}", before_schemas)
        if user_dir is not None:
            require(Path(user_dir).is_dir(), f"--config-dir {user_dir} is not a folder")
            Plugins.instance().register(UserConfigSource)
            search_path.prepend("command-line", f"user://{Path(user_dir).resolve()}", before_schemas)
        GlobalHydra.instance().clear()
        self.hydra = hydra_internals.Hydra.create_main_hydra2(study.name, search_path)
        self._composed: dict[tuple[str, ...], DictConfig] = {}
        self._tasks: dict[tuple[str, ...], tuple[DictConfig, str]] = {}
        self._task_composition = hydra_internals.TaskComposition(self.hydra.config_loader)
        self._choices: dict[str, list[str]] = {}
        self._search_path_typed = False
        self._latest: Sequence[str] = ()
        #: Whether a dict takes the place of the config's, as in Python. On the command line it is merged, as in Hydra.
        self.replace_dicts = False

    def _register(self) -> None:
        """Hydra's state is global, and another study may have been composed since."""
        version.setbase("1.3")
        owner, store = Composer._registered
        if owner is not self or store is not ConfigStore.instance().repo:
            Composer._registered = None, None
            schema.register()
            self.study.register_schemas()
            Composer._registered = self, ConfigStore.instance().repo
        setup_globals()
        self._register_resolvers()

    def _register_resolvers(self) -> None:
        OmegaConf.register_new_resolver("now", self._began.strftime, replace=True)
        OmegaConf.register_new_resolver("hydra", self._hydra_value, replace=True)

    def choices(self, group: str) -> list[str]:
        if group not in self._choices:
            self._choices[group] = self._task_composition.choices(group)
        return self._choices[group]

    def whole(self, overrides: Sequence[str]) -> DictConfig:
        """The config with its `hydra` node."""
        config = copy.deepcopy(self.base(overrides))
        config.hydra.overrides.task = [override for override in overrides if not read(override).is_hydra_override()]
        return self._with_values(overrides, config)

    def task(self, overrides: Sequence[str]) -> DictConfig:
        """The config without its `hydra` node."""
        return self._with_values(overrides, copy.deepcopy(self.task_base(overrides)[0]))

    def task_base(self, overrides: Sequence[str]) -> tuple[DictConfig, str]:
        """As `base`, without the `hydra` node but with a text that differs wherever that node may."""
        if (choices := self._choices_in(overrides)) not in self._tasks:
            if self._extends_search_path:  # Only a whole composition follows that.
                config = copy.deepcopy(self.base(choices))
                hydra_internals.keep_keys(config, [key for key in config if key != "hydra"])
                self._tasks[choices] = config, repr(choices)
            else:
                self._register()
                with config_errors():
                    self._tasks[choices] = self._task_composition.compose(self.config_name, list(map(read, choices)))
        return self._tasks[choices]

    def _choices_in(self, overrides: Sequence[str]) -> tuple[str, ...]:
        self._search_path_typed |= any(read(text).key_or_group == "hydra.searchpath" for text in overrides)
        return tuple(self._as_choice(text) for text in overrides if not self._is_value(text))

    def base(self, overrides: Sequence[str]) -> DictConfig:
        """Hydra's composition of the groups that the overrides choose, before they set any value. Do not change it.

        Hydra too sets the values last. So cells that differ only in values can share this, which takes 0.1 s.
        """
        if (choices := self._choices_in(overrides)) not in self._composed:
            self._register()
            with config_errors():
                try:
                    config = self.hydra.config_loader.load_configuration(self.config_name, list(choices), RunMode.RUN)
                except KeyError as error:
                    require(type(error) is not KeyError, f"hydra.job.env_copy names {error}, which is not set")
                    raise
            hydra_internals.unfreeze(config)
            self._composed[choices] = config
        return self._composed[choices]

    def option_in(self, override: str, config: DictConfig) -> str | None:
        """The launcher's key that an override sets, unless the config has that key and so takes the override."""
        key = read(override).get_key_element()
        name = key.lstrip("+").removeprefix(LONG_FORM)
        return (
            name if name in OPTION_KEYS and (LONG_FORM in key or (key == name and name not in list(config))) else None
        )

    def _with_values(self, overrides: Sequence[str], config: DictConfig) -> DictConfig:
        self._latest = overrides
        self._register_resolvers()
        with config_errors():
            for text in filter(self._is_value, overrides):
                if self.option_in(text, config):
                    continue
                try:
                    hydra_internals.apply_override(read(text), config, self.replace_dicts)
                except (TypeError, ValueError) as error:  # Hydra lets these out where a key leads into a list.
                    raise InputError(f"cannot apply {text}: {_headline(error)}") from error
        return config

    def _is_value(self, text: str) -> bool:
        """Whether an override sets a value. Any other is left to Hydra's composition."""
        override = read(text)
        name, value = override.key_or_group, text.partition("=")[2]
        if override.is_hydra_override() or override.package or "/" in name:
            return name.removeprefix(LONG_FORM) in OPTION_KEYS
        if "." in name or (name in OPTION_KEYS and not self.choices(name)):
            return True
        if not self.choices(name):
            return not self._extends_search_path
        if override.is_delete() or (value in self.choices(name) and (name, value) != ("seed", "range")):
            return False
        # A group may share its name with a key that takes a plain number too, as in `seed=7`.
        is_number = value == "range" or "${" in value or type(override.value()) in (int, float)
        listed = ", ".join(self.choices(name))
        require(is_number or name != "seed", f"{text}: expected an integer, range(start,stop,step) or one of: {listed}")
        return name == "seed" or (is_number and name not in hydra_internals.nested(self.task_base(())[0]))

    def _as_choice(self, text: str) -> str:
        """Many projects write `+experiment=x`. Where the defaults name that group already, Hydra refuses the plus."""
        in_defaults = {getattr(entry, "group", "") for entry in (self._primary and self._primary.defaults_list) or []}
        return text.lstrip("+") if text.startswith("+") and read(text).key_or_group in in_defaults else text

    @cached_property
    def _primary(self) -> ConfigResult | None:
        loader: Any = self.hydra.config_loader
        with config_errors():
            return loader.repository.load_config(self.config_name)

    @property
    def _extends_search_path(self) -> bool:
        """Then only Hydra knows which names are groups."""
        return self._search_path_typed or bool(
            self._primary and OmegaConf.select(self._primary.config, "hydra.searchpath")
        )

    def _hydra_value(self, path: str) -> Any:
        """Stock Hydra's `${hydra:...}`, but for what a job has only once it runs."""
        unknown = path in ("runtime.output_dir", "job.num", "job.id") or path.startswith(("run.", "sweep."))
        require(not unknown, f"${{hydra:{path}}} would make each launch a new unit: a unit has run.folder instead")
        node = self.whole(self._latest).hydra
        if path == "job.override_dirname":
            return hydra_internals.override_dirname([read(override) for override in node.overrides.task], node)
        return OmegaConf.select(node, path)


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
