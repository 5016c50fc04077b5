"""Hydra's composition, set up for one study."""

import contextlib
import copy
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import yaml
from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra._internal.config_repository import CachingConfigRepository
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.defaults_list import create_defaults_list
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.core.utils import setup_globals
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.config_source import ConfigLoadError, ConfigResult, ConfigSource
from hydra.types import RunMode
from omegaconf import DictConfig, IntegerNode, ListConfig, OmegaConf, open_dict
from omegaconf._impl import select_node
from omegaconf.errors import OmegaConfBaseException

from replab.launchers.errors import InputError, require
from replab.launchers.planning import schema
from replab.launchers.planning.overrides import read
from replab.launchers.study import CONF, Study

#: Groups whose key also takes a plain value, as in `seed=7` or `degree=4`.
NUMBERED_GROUPS = ("seed", "degree")


class UserConfigSource(FileConfigSource):
    """A user's folder. Hydra's own source silently misses a `# @package` line behind a BOM or a comment."""

    @staticmethod
    def scheme() -> str:
        return "user"

    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(self.path, self._normalize_file_name(config_path))
        try:
            text = path.read_text(encoding="utf-8-sig")
            config = OmegaConf.create(text)
        except (UnicodeDecodeError, yaml.YAMLError) as error:
            raise InputError(f"{path} is not valid UTF-8 YAML: {error}") from error
        header = self._get_header_dict("\n".join(re.findall(r"^#\s*@package\b.*", text, re.MULTILINE)))
        require(
            header["package"] or path.parent.name != "experiment",
            f"{path} needs the line '# @package _global_'",
        )
        return ConfigResult(self.provider, f"user://{self.path}", config, header)


@dataclass
class _Copies:
    """Merging takes a config apart, so it gets a copy of each file that was read."""

    files: CachingConfigRepository

    def load_config(self, config_path: str) -> ConfigResult | None:
        return copy.deepcopy(self.files.load_config(config_path))

    def get_schema_source(self) -> ConfigSource:
        return self.files.get_schema_source()


class Composer:
    def __init__(self, study: Study, config_name: str = "config", user_dir: str | None = None) -> None:
        self.study = study
        self.config_name = config_name
        version.setbase("1.3")
        schema.register()
        study.register_schemas()
        search_path = create_config_search_path(f"file://{study.config_dir}")
        before_schemas = SearchPathQuery(provider="schema")
        search_path.prepend("replab", f"file://{CONF / 'common'}", before_schemas)
        if user_dir is not None:
            require(Path(user_dir).is_dir(), f"--config-dir {user_dir} is not a folder")
            Plugins.instance().register(UserConfigSource)
            search_path.prepend("command-line", f"user://{Path(user_dir).resolve()}", before_schemas)
        GlobalHydra.instance().clear()
        self.hydra = Hydra.create_main_hydra2(study.name, search_path)
        self._bases: dict[tuple[str, ...], DictConfig] = {}
        self._loader: Any = self.hydra.config_loader
        self._files = CachingConfigRepository(cast(Any, self._loader).repository)
        self._options: dict[str, list[str]] = {}
        self._latest: Sequence[str] = ()
        self._hydra_node: tuple[object, Any] = None, None
        setup_globals()
        now = datetime.now()
        OmegaConf.register_new_resolver("now", now.strftime, replace=True)
        OmegaConf.register_new_resolver("hydra", self._hydra_value, replace=True)

    def options(self, group: str) -> list[str]:
        if group not in self._options:
            self._options[group] = self.hydra.config_loader.get_group_options(group)
        return self._options[group]

    def compose(self, overrides: Sequence[str]) -> DictConfig:
        """The whole config, with the `hydra` node."""
        with config_errors():
            try:
                whole = self._loader.load_configuration(self.config_name, list(self._choices(overrides)), RunMode.RUN)
            except KeyError as error:
                require(type(error) is not KeyError, f"hydra.job.env_copy names {error}, which is not set")
                raise
        schema.make_writable(whole)
        whole.hydra.overrides.task = [override for override in overrides if not read(override).is_hydra_override()]
        return self._apply(overrides, whole)

    def task(self, overrides: Sequence[str]) -> DictConfig:
        """Without the `hydra` node. Composing takes a tenth of a second, so cells that differ by value share one."""
        return self._apply(overrides, copy.deepcopy(self._base(overrides)))

    def sweep_lines(self, overrides: Sequence[str]) -> list[str]:
        named = any(read(override).key_or_group == "sweep" for override in overrides)
        return list(self.task(overrides).sweep) if named or self._base(overrides).get("sweep") else []

    def _choices(self, overrides: Sequence[str]) -> tuple[str, ...]:
        return tuple(self._as_choice(override) for override in overrides if not self._is_value(override))

    def _base(self, overrides: Sequence[str]) -> DictConfig:
        if (choices := self._choices(overrides)) not in self._bases:
            with config_errors():
                base = self.compose(choices) if self._extends_search_path else self._compose_quickly(choices)
            with open_dict(base):
                base.pop("hydra", None)
            self._bases[choices] = base
        return self._bases[choices]

    def _compose_quickly(self, choices: Sequence[str]) -> DictConfig:
        """Hydra's own steps, less the `hydra` node, which is most of their work, and reading each file once."""
        found = create_defaults_list(self._files, self.config_name, [copy.copy(read(c)) for c in choices], True, False)
        defaults = [entry for entry in found.defaults if (entry.package or "").partition(".")[0] != "hydra"]
        base = self._loader._compose_config_from_defaults_list(defaults, _Copies(self._files))
        OmegaConf.set_struct(base, True)
        schema.make_writable(base)
        ConfigLoaderImpl._apply_overrides_to_config(
            [o for o in found.config_overrides if not o.is_hydra_override()], base
        )
        return base

    def _apply(self, overrides: Sequence[str], config: DictConfig) -> DictConfig:
        self._latest = overrides
        with config_errors():
            for override in map(read, filter(self._is_value, overrides)):
                ConfigLoaderImpl._apply_overrides_to_config([_as_the_key_takes_it(override, config)], config)
        return config

    def _is_value(self, text: str) -> bool:
        override = read(text)
        name, value = override.key_or_group, text.partition("=")[2]
        if name in NUMBERED_GROUPS and self.options(name) and not override.is_delete():
            # A study need not list the seed group in its defaults for `seed=range` to work.
            if value in self.options(name) and (name, value) != ("seed", "range"):
                return False
            plans = ", ".join(self.options(name))
            plain = value == "range" or "${" in value or isinstance(override.value(), int | float)
            require(plain, f"{text}: expected an integer, range(start,stop,step) or one of: {plans}")
            return True
        if override.is_hydra_override() or override.package or "/" in name:
            return False
        return "." in name or not (self._extends_search_path or self._files.group_exists(name))

    def _as_choice(self, text: str) -> str:
        """Many projects write `+experiment=x`. Where the defaults name that group already, Hydra refuses the plus."""
        name = read(text).key_or_group
        return text.lstrip("+") if text.startswith("+") and name in self._default_groups else text

    @cached_property
    def _primary(self) -> ConfigResult | None:
        with config_errors():
            return self._files.load_config(self.config_name)

    @cached_property
    def _default_groups(self) -> set[str]:
        return {getattr(entry, "group", "") for entry in (self._primary and self._primary.defaults_list) or []}

    @cached_property
    def _extends_search_path(self) -> bool:
        """Then only Hydra knows which names are groups."""
        in_yaml = self._primary and OmegaConf.select(self._primary.config, "hydra.searchpath")
        return bool(in_yaml) or any(argument.startswith("hydra.searchpath") for argument in sys.argv)

    def _hydra_value(self, path: str) -> Any:
        """Stock Hydra's `${hydra:...}`, but for what a job has only once it runs."""
        overrides = self._latest
        if self._hydra_node[0] is not overrides:
            self._hydra_node = overrides, self.compose(overrides).hydra
        node = self._hydra_node[1]
        if path == "job.override_dirname":
            layout = node.job.config.override_dirname
            typed = [read(override) for override in node.overrides.task]
            return get_overrides_dirname(typed, layout.exclude_keys, layout.item_sep, layout.kv_sep)
        unknown = path in ("runtime.output_dir", "job.num", "job.id") or path.startswith(("run.", "sweep."))
        require(not unknown, f"${{hydra:{path}}} would make each launch a new unit: a unit has run.folder instead")
        return OmegaConf.select(node, path)


def _as_the_key_takes_it(override: Override, config: DictConfig) -> Override:
    """`steps=1e4` is a whole number, which OmegaConf would refuse as a float."""
    value = override.value()
    node = select_node(config, override.key_or_group, throw_on_resolution_failure=False)

    def whole(number: Any) -> Any:
        return int(number) if isinstance(number, float) and number.is_integer() else number

    if isinstance(node, IntegerNode) and isinstance(value, float):
        return replace(override, _value=whole(value))
    if isinstance(node, ListConfig) and node._metadata.element_type is int and isinstance(value, list):
        return replace(override, _value=list(map(whole, value)))
    return override


@contextlib.contextmanager
def config_errors() -> Iterator[None]:
    """Turn the many-line errors of Hydra and OmegaConf into one line each."""
    try:
        yield
    except MissingConfigException as error:
        choices = f"; choose from: {', '.join(error.options)}" if error.options else ""
        raise InputError(f"there is no config {error.missing_cfg_file!r}{choices}") from error
    except (HydraException, OmegaConfBaseException, ConfigLoadError, ValueError) as error:
        causes = [_headline(cause) for cause in (error, error.__cause__) if cause and str(cause)]
        raise InputError(": ".join(dict.fromkeys(causes))) from error


def _headline(error: BaseException) -> str:
    line = str(error).strip().replace(":\n", ": ").splitlines()[0].rstrip(".")
    key = getattr(error, "full_key", None)
    return f"{line} (at {key})" if key else line
