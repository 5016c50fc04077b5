"""The one module that touches the private parts of Hydra and OmegaConf."""

import contextlib
import copy
import importlib
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra._internal.config_repository import CachingConfigRepository
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.defaults_list import create_defaults_list
from hydra._internal.grammar import grammar_functions
from hydra._internal.hydra import Hydra
from hydra._internal.utils import (
    create_automatic_config_search_path,
    create_config_search_path,
    detect_calling_file_or_module_from_task_function,
    detect_task_name,
)
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Override
from hydra.core.singleton import Singleton
from hydra.core.utils import JobRuntime
from hydra.version import VersionBase
from omegaconf import Container, DictConfig, IntegerNode, ListConfig, OmegaConf
from omegaconf._impl import select_node
from omegaconf.basecontainer import BaseContainer

__all__ = ["Callbacks", "Hydra", "create_config_search_path"]

sort = grammar_functions.sort


class FileSource(FileConfigSource):
    def file_of(self, config_path: str) -> Path:
        return Path(self.path, self._normalize_file_name(config_path))

    def header_of(self, comments: str) -> dict[str, str | None]:
        return self._get_header_dict(comments)


class TaskComposition:
    """Hydra's own steps of composition, less the `hydra` node. That node is most of the work, and seldom differs."""

    def __init__(self, loader: Any) -> None:
        self.loader, self.files = loader, CachingConfigRepository(loader.repository)

    def compose(self, config_name: str, overrides: list[Override]) -> tuple[DictConfig, str]:
        """The config, and a text that covers all which went into its `hydra` node."""
        found = create_defaults_list(self.files, config_name, list(map(copy.copy, overrides)), True, False)
        of_hydra = [entry for entry in found.defaults if (entry.package or "").partition(".")[0] == "hydra"]
        config = self.loader._compose_config_from_defaults_list([e for e in found.defaults if e not in of_hydra], self)
        in_files = OmegaConf.to_container(config).get("hydra")  # type: ignore[union-attr]
        keep_keys(config, [key for key in config if key != "hydra"])
        OmegaConf.set_struct(config, True)
        unfreeze(config)
        ConfigLoaderImpl._apply_overrides_to_config(
            [o for o in found.config_overrides if not o.is_hydra_override()], config
        )
        return config, repr([of_hydra, in_files, [o.input_line for o in overrides if o.is_hydra_override()]])

    def choices(self, group: str) -> list[str]:
        return self.files.get_group_options(group)

    def load_config(self, config_path: str) -> Any:
        return copy.deepcopy(self.files.load_config(config_path))  # Merging takes a config apart.

    def get_schema_source(self) -> Any:
        return self.files.get_schema_source()


def apply_override(override: Override, config: DictConfig, replace_dicts: bool = False) -> None:
    """As Hydra applies it, but `steps=1e4` is a whole number, which OmegaConf would refuse as a float."""
    value = override.value()
    node = select_node(config, override.key_or_group, throw_on_resolution_failure=False)

    def whole(number: Any) -> Any:
        return int(number) if isinstance(number, float) and number.is_integer() else number

    if isinstance(node, IntegerNode) and isinstance(value, float):
        override = replace(override, _value=whole(value))
    if isinstance(node, ListConfig) and node._metadata.element_type is int and isinstance(value, list):
        override = replace(override, _value=list(map(whole, value)))
    if replace_dicts and isinstance(node, DictConfig) and OmegaConf.get_type(node) is dict and isinstance(value, dict):
        OmegaConf.update(config, override.key_or_group, value, merge=False)
        return
    ConfigLoaderImpl._apply_overrides_to_config([override], config)


def override_dirname(overrides: Sequence[Override], hydra: DictConfig) -> str:
    layout = hydra.job.config.override_dirname
    return get_overrides_dirname(list(overrides), layout.exclude_keys, layout.item_sep, layout.kv_sep)


def nested(node: Container) -> dict[Any, Container]:
    """The dicts and lists that a node holds itself. No interpolation is followed."""
    content = node.__dict__["_content"]
    children = content.items() if isinstance(content, dict) else enumerate(content if type(content) is list else [])
    return {k: v for k, v in children if isinstance(v, Container) and isinstance(v.__dict__["_content"], dict | list)}


def unfreeze(node: Container) -> None:
    """A frozen dataclass would refuse every override."""
    OmegaConf.set_readonly(node, None)
    for child in nested(node).values():
        unfreeze(child)


def keep_keys(node: DictConfig, keys: Sequence[Any]) -> None:
    """Leave a node with just these keys, in this order."""
    content = node.__dict__["_content"]
    node.__dict__["_content"] = {key: content[key] for key in keys}


def application_hydra(function: Callable[..., Any], config_path: str | None, config_dir: str | None) -> Hydra:
    """Hydra as `@hydra.main` sets it up for a function."""
    file, module = detect_calling_file_or_module_from_task_function(function)
    file = file if file or module else sys.modules["__main__"].__file__
    search_path = create_automatic_config_search_path(file, module, config_path)
    if config_dir is not None:
        search_path.prepend("command-line", f"file://{Path(config_dir).absolute()}", SearchPathQuery(provider="schema"))
    return Hydra.create_main_hydra2(detect_task_name(file, module), search_path)


def intercept_main(instead: Callable[..., None]) -> Callable[..., None]:
    """Have `@hydra.main` call `instead` with its function and its arguments. Returns what it has called so far."""
    module: Any = importlib.import_module("hydra.main")
    before, module._run_hydra = module._run_hydra, instead
    return before


@contextlib.contextmanager
def globals_kept() -> Iterator[None]:
    """Hydra and OmegaConf keep their state in globals, and a Python caller may be using those too."""
    resolvers, instances = dict(BaseContainer._resolvers), dict(Singleton._instances)
    for kind in (GlobalHydra, VersionBase, JobRuntime):
        Singleton._instances.pop(kind, None)
    try:
        yield
    finally:
        BaseContainer._resolvers = resolvers
        for kind in (GlobalHydra, VersionBase, JobRuntime):
            Singleton._instances.pop(kind, None)
        Singleton._instances.update(instances)
