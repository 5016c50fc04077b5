"""The one module that touches the private parts of Hydra and OmegaConf."""

import contextlib
import copy
import importlib
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from importlib import resources
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from hydra._internal import defaults_list
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.defaults_list import DefaultsList, create_defaults_list
from hydra._internal.grammar import grammar_functions
from hydra._internal.hydra import Hydra
from hydra._internal.utils import (
    create_automatic_config_search_path,
    create_config_search_path,
    detect_calling_file_or_module_from_task_function,
    detect_task_name,
)
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.default_element import ResultDefault
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.core.singleton import Singleton
from hydra.core.utils import JobRuntime
from hydra.types import RunMode
from hydra.version import VersionBase
from omegaconf import AnyNode, Container, DictConfig, IntegerNode, ListConfig, OmegaConf
from omegaconf._impl import select_node
from omegaconf.basecontainer import BaseContainer
from omegaconf.omegaconf import _maybe_wrap

__all__ = ["Callbacks", "Hydra", "create_config_search_path"]

sort = grammar_functions.sort


class FileSource(FileConfigSource):
    def file_of(self, config_path: str) -> Path:
        return Path(self.path, self._normalize_file_name(config_path))

    def header_of(self, comments: str) -> dict[str, str | None]:
        return self._get_header_dict(comments)


class ConfigFiles:
    """The configs on a search path, each read once, and Hydra's own steps of composing them."""

    def __init__(self, loader: Any, config_name: str | None, search_path_override: str | None) -> None:
        self.loader, self.config_name = loader, config_name
        overrides = [search_path_override] if search_path_override else []
        _, self.repository = loader._parse_overrides_and_create_caching_repo(config_name, overrides)
        self.is_group: Callable[[str], bool] = cache(self.repository.group_exists)
        self.options: Callable[[str], list[str]] = cache(self.repository.get_group_options)

    def groups_of_primary(self) -> set[str]:
        primary = self.config_name and self.repository.load_config(self.config_name)
        return {getattr(entry, "group", "") for entry in (primary and primary.defaults_list) or []}

    def defaults(self, overrides: list[Override]) -> DefaultsList:
        self.loader.validate_sweep_overrides_legal(overrides, RunMode.RUN, from_shell=True)
        with _lazy_interpolation_maps():
            return create_defaults_list(self.repository, self.config_name, list(map(copy.copy, overrides)), True, False)

    def paths(self, defaults: DefaultsList) -> list[Path]:
        """Of those configs that are files, and are not Hydra's own."""
        paths = []
        for entry in defaults.defaults:
            loaded = self.repository.load_config(entry.config_path)
            scheme, _, place = loaded.path.partition("://")
            if loaded.provider != "hydra" and scheme in ("file", "pkg"):
                folder = str(resources.files(place)) if scheme == "pkg" else place
                paths.append(Path(folder, FileConfigSource._normalize_file_name(str(entry.config_path))).absolute())
        return paths

    def about_hydra(self, defaults: DefaultsList) -> list[tuple[str | None, str | None]]:
        """The files that go into the `hydra` node, in their order, each with its package."""
        entries = [entry for entry in defaults.defaults if _is_of_hydra(entry) or self._has_hydra_key(entry)]
        return [(entry.config_path, entry.package) for entry in entries]

    def merge_task(self, defaults: DefaultsList) -> DictConfig:
        """The config without its `hydra` node, which is most of the work of a whole composition."""
        entries = [entry for entry in defaults.defaults if not _is_of_hydra(entry)]
        mixed = {entry.config_path for entry in entries if self._has_hydra_key(entry)}

        def load_config(config_path: str) -> Any:
            loaded = copy.deepcopy(self.repository.load_config(config_path))  # Merging takes a config apart.
            if config_path in mixed:
                detach_hydra(loaded.config)
            return loaded

        files = SimpleNamespace(load_config=load_config, get_schema_source=self.repository.get_schema_source)
        task = self.loader._compose_config_from_defaults_list(entries, files)
        OmegaConf.set_struct(task, True)
        return task

    def _has_hydra_key(self, entry: ResultDefault) -> bool:
        return not entry.package and "hydra" in nested(self.repository.load_config(entry.config_path).config)


@contextlib.contextmanager
def _lazy_interpolation_maps() -> Iterator[None]:
    """Hydra builds a config of all choices for each file, and reads it only where a default is an interpolation."""
    eager = defaults_list._create_interpolation_map

    def lazy(overrides: Any, entries: list[Any], self_added: bool) -> Any:
        return eager(overrides, entries, self_added) if any(entry.is_interpolation() for entry in entries) else None

    setattr(defaults_list, eager.__name__, lazy)
    try:
        yield
    finally:
        setattr(defaults_list, eager.__name__, eager)


def _is_of_hydra(entry: ResultDefault) -> bool:
    return (entry.package or "").partition(".")[0] == "hydra"


def detach_hydra(config: DictConfig) -> DictConfig:
    """Takes the `hydra` node out of a config, and returns it."""
    return config.__dict__["_content"].pop("hydra")


@contextlib.contextmanager
def attached(hydra: DictConfig, task: DictConfig) -> Iterator[None]:
    """Makes `hydra` a node of the config for a while, with no copy of either."""
    content, parent = task.__dict__["_content"], hydra._get_parent()
    task.__dict__["_content"] = {"hydra": hydra} | content
    hydra.__dict__["_parent"] = task  # `_set_parent` would walk the whole node, to forget flags that do not differ.
    try:
        yield
    finally:
        del task.__dict__["_content"]["hydra"]
        hydra.__dict__["_parent"] = parent


@contextlib.contextmanager
def swapped(config: DictConfig, values: Mapping[str, Any]) -> Iterator[None]:
    """Gives some dotted keys other values for a while, whatever their types and flags."""
    restore = []
    try:
        for path, value in values.items():
            above, _, last = path.rpartition(".")
            parent: Any = select_node(config, above) if above else config
            key = int(last) if isinstance(parent, ListConfig) else last
            content = parent.__dict__["_content"]
            restore.append((content, key, content[key]))
            content[key] = _maybe_wrap(Any, key, value, True, parent)
        yield
    finally:
        for content, key, node in reversed(restore):
            content[key] = node


def apply_override(override: Override, config: DictConfig) -> None:
    ConfigLoaderImpl._apply_overrides_to_config([override], config)


def holds_whole_numbers(config: DictConfig, key: str) -> bool:
    node = select_node(config, key, throw_on_resolution_failure=False)
    return isinstance(node, IntegerNode) or (isinstance(node, ListConfig) and node._metadata.element_type is int)


def keeps_whole_numbers(config: DictConfig, key: str) -> bool:
    """Whether a whole number that is set at that key stays what it is. A key's type may convert it."""
    node = select_node(config, key, throw_on_resolution_failure=False)
    return isinstance(node, AnyNode | IntegerNode) or (node is None and "." not in key)


def is_plain_dict(config: DictConfig, key: str) -> bool:
    """Whether that key holds a dict with no dataclass behind it."""
    node = select_node(config, key, throw_on_resolution_failure=False)
    return isinstance(node, DictConfig) and OmegaConf.get_type(node) is dict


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


def scan_plugins_again() -> None:
    """Those that were registered by hand stay."""
    plugins = Plugins.instance()
    known = list(plugins.class_name_to_class.values())
    plugins._initialize()
    for plugin in known:
        if f"{plugin.__module__}.{plugin.__name__}" not in plugins.class_name_to_class:
            plugins.register(plugin)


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


def share_in_copies(node: Container, shares: bool) -> None:
    """While it `shares`, a deep copy of a read-only node is that node. Its copier puts its parent back."""
    if shares:
        vars(node)["__deepcopy__"] = lambda _: node
    else:
        vars(node).pop("__deepcopy__", None)
