"""The composition of a study, whose search path and schemas replab sets up itself."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml
from hydra import version
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.core.utils import JobRuntime, setup_globals
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, OmegaConf

from replab.launchers.model.errors import InputError, require
from replab.launchers.model.options import LONG_FORM, OPTION_KEYS
from replab.launchers.planning import hydra_internals, schema
from replab.launchers.planning.composer import Composer, Job, Merged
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


class StudyComposer(Composer):
    """It takes the launcher's keys as overrides, and the few spellings that docs/usage.md lists beside Hydra's."""

    def __init__(self, study: BaseStudy, config_name: str = "config", user_dir: str | None = None) -> None:
        self.study = study
        self._began = datetime.now()
        #: Whether a dict takes the place of the config's, as in Python. On the command line it is merged, as in Hydra.
        self.replace_dicts = False
        self._schemas: dict[str, Any] | None = None
        self._register_schemas()
        search_path = hydra_internals.create_config_search_path(f"file://{study.config_dir}")
        before_schemas = SearchPathQuery(provider="schema")
        search_path.prepend("replab", f"file://{CONF / 'common'}", before_schemas)
        if user_dir is not None:
            require(Path(user_dir).is_dir(), f"--config-dir {user_dir} is not a folder")
            Plugins.instance().register(UserConfigSource)
            search_path.prepend("command-line", f"user://{Path(user_dir).resolve()}", before_schemas)
        GlobalHydra.instance().clear()
        self.hydra = hydra_internals.Hydra.create_main_hydra2(study.name, search_path)
        super().__init__(self.hydra.config_loader, config_name)

    def job(self, overrides: Sequence[str]) -> Job:
        job = super().job(overrides)
        # Resolvers are global, and another study may have been composed since.
        setup_globals()
        OmegaConf.register_new_resolver("now", self._began.strftime, replace=True)
        OmegaConf.register_new_resolver("hydra", _hydra_value, replace=True)
        return job

    def option_in(self, override: Override, task: DictConfig) -> str | None:
        """The launcher's key that an override sets, unless the config has that key and so takes the override."""
        key = override.get_key_element()
        name = key.lstrip("+").removeprefix(LONG_FORM)
        if name not in OPTION_KEYS:
            return None
        is_short_form = key == name and name not in list(task)
        return name if LONG_FORM in key or is_short_form else None

    def is_value(self, text: str) -> bool:
        override = read(text)
        name, value = override.key_or_group, text.partition("=")[2]
        if override.is_hydra_override():
            return name.removeprefix(LONG_FORM) in OPTION_KEYS
        if super().is_value(text):
            return True
        if override.is_delete() or override.package or "/" in name:
            return False
        if value in self.choices(name) and (name, value) != ("seed", "range"):
            return False
        # A group may share its name with a key that takes a plain number too, as in `seed=7`.
        is_number = value == "range" or "${" in value or type(override.value()) in (int, float)
        if name == "seed":
            listed = ", ".join(self.choices(name))
            require(is_number, f"{text}: expected an integer, range(start,stop,step) or one of: {listed}")
            return True
        return is_number and name not in hydra_internals.nested(self.merged(()).task)

    def set_value(self, override: Override, task: DictConfig) -> None:
        if self.option_in(override, task):
            return
        key, value = override.key_or_group, override.value()
        if self.replace_dicts and isinstance(value, dict) and hydra_internals.is_plain_dict(task, key):
            OmegaConf.update(task, key, value, merge=False)
        elif isinstance(value, float | list) and hydra_internals.holds_whole_numbers(task, key):
            super().set_value(replace(override, _value=_whole(value)), task)
        else:
            super().set_value(override, task)

    def merge(self, chosen: Sequence[str]) -> Merged:
        self._register_schemas()
        merged = super().merge(list(map(self._as_choice, chosen)))
        hydra_internals.unfreeze(merged.task)
        return merged

    def _register_schemas(self) -> None:
        """Hydra's state is global, and another study may have been composed since."""
        version.setbase("1.3")
        JobRuntime().set("name", self.study.name)
        store = ConfigStore.instance().repo
        if self._schemas is None:
            before = dict(store)
            schema.register()
            self.study.register_schemas()
            self._schemas = {name: node for name, node in store.items() if before.get(name) is not node}
        store.update(self._schemas)

    def _as_choice(self, text: str) -> str:
        """Many projects write `+experiment=x`. Where the defaults name that group already, Hydra refuses the plus."""
        in_defaults = read(text).key_or_group in self.files.groups_of_primary()
        return text.lstrip("+") if in_defaults else text


def _whole(value: Any) -> Any:
    """So that `steps=1e4` fits a key for whole numbers, which OmegaConf would refuse a float."""
    if isinstance(value, list):
        return list(map(_whole, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _hydra_value(path: str) -> Any:
    """Stock Hydra's `${hydra:...}`, but for what a job has only once it runs."""
    unknown = path in ("runtime.output_dir", "job.num", "job.id") or path.startswith(("run.", "sweep."))
    require(not unknown, f"${{hydra:{path}}} would make each launch a new unit: a unit has run.folder instead")
    return OmegaConf.select(HydraConfig.get(), path)  # type: ignore[arg-type]
