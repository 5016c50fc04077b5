"""Hydra's composition, set up for one study."""

import contextlib
import copy
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.core.utils import setup_globals
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.config_source import ConfigLoadError, ConfigResult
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
        self._bases: dict[tuple[str, ...], tuple[DictConfig, DictConfig]] = {}
        self._options: dict[str, list[str]] = {}
        self._latest: Sequence[str] = ()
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
        whole = copy.deepcopy(self._base(overrides)[0])
        whole.hydra.overrides.task = [override for override in overrides if not read(override).is_hydra_override()]
        return self._apply(overrides, whole)

    def task(self, overrides: Sequence[str]) -> DictConfig:
        """Without the `hydra` node. Composing takes a tenth of a second, so cells that differ by value share one."""
        return self._apply(overrides, copy.deepcopy(self._base(overrides)[1]))

    def sweep_lines(self, overrides: Sequence[str]) -> list[str]:
        base = self._base(overrides)[1]
        fixed = base.get("sweep") == [] and not any(read(override).key_or_group == "sweep" for override in overrides)
        return [] if fixed else list(self.task(overrides).get("sweep", []))

    def _base(self, overrides: Sequence[str]) -> tuple[DictConfig, DictConfig]:
        key = tuple(self._as_choice(override) for override in overrides if not self._is_value(override))
        if key not in self._bases:
            with config_errors():
                whole = self.hydra.config_loader.load_configuration(self.config_name, list(key), RunMode.RUN)
            schema.make_writable(whole)
            task = copy.deepcopy(whole)
            with open_dict(task):
                del task["hydra"]
            self._bases[key] = whole, task
        return self._bases[key]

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
        return "." in name or not (self._extends_search_path or self._repository.group_exists(name))

    def _as_choice(self, text: str) -> str:
        """Many projects write `+experiment=x`. Where the defaults name that group already, Hydra refuses the plus."""
        name = read(text).key_or_group
        return text.lstrip("+") if text.startswith("+") and name in self._default_groups else text

    @property
    def _repository(self) -> Any:
        return self.hydra.config_loader.repository  # type: ignore[attr-defined]

    @cached_property
    def _primary(self) -> ConfigResult | None:
        with config_errors():
            return self._repository.load_config(self.config_name)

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
        node = self.compose(self._latest).hydra
        if path == "job.override_dirname":
            layout = node.job.config.override_dirname
            overrides = [read(override) for override in node.overrides.task]
            return get_overrides_dirname(overrides, layout.exclude_keys, layout.item_sep, layout.kv_sep)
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
