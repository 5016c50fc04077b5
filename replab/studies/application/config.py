"""A job's config as a cell, and back."""

import copy
import dataclasses
import pkgutil
from collections.abc import Iterator
from typing import Any, TypedDict, cast

from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import setup_globals
from omegaconf import Container, DictConfig, ListConfig, OmegaConf, flag_override

from replab.launchers.model.config import Config, Json, flatten, without
from replab.launchers.model.units import Cell
from replab.launchers.model.values import decode, layout, plain
from replab.launchers.planning.hydra_internals import keep_keys, nested, unfreeze

#: A worker needs nothing of these, or is told them for each job.
NOT_STORED = (
    "launcher",
    "sweeper",
    "help",
    "hydra_help",
    "overrides",
    "runtime.config_sources",
    "job.override_dirname",
)


class Job(TypedDict, total=False):
    """What a worker needs besides a config's values. A cell's exact form holds it under the key `hydra`."""

    hydra: Json
    #: The path of each node that has a dataclass behind it, and that class's name.
    types: list[tuple[str, str]]
    seed_key: str
    #: The values that `${now:...}` has for the whole sweep.
    now: list[list[str]]
    carry: list[str]
    #: Set for stored jobs that got every field of their dataclasses, also one that had been removed.
    every_field: bool


@dataclasses.dataclass(frozen=True)
class Described:
    #: What identifies the job, and the same for its `env_set`. Interpolations are resolved where all seeds agree.
    settings: Config
    variables: dict[str, str]
    ignored: Config
    #: The config as it was composed.
    written: Config
    job: Job


def describe(composed: DictConfig, seed_key: str, ignore: list[str]) -> Described:
    first, second = (_resolved_as_job(composed, seed_key, number) for number in (0, 1))
    written = cast(Config, OmegaConf.to_container(composed))
    hydra = written.pop("hydra")
    values = plain(_settled(written | {"hydra": hydra["job"]["env_set"]}, first, second))
    variables = {name: str(value) for name, value in values.pop("hydra").items()}
    settings = without(values, [seed_key, *ignore])
    ignored = {key: item for key, item in flatten(without(values, [seed_key])).items() if key not in flatten(settings)}
    now = [[*pattern, text] for pattern, text in OmegaConf.get_cache(composed).get("now", {}).items()]
    job = Job(hydra=plain(without(hydra, NOT_STORED)), types=list(_types(composed, [])), seed_key=seed_key, now=now)
    return Described(settings, variables, ignored, written, job)


def rebuild(exact: Any, ignored: Config, seed: int) -> tuple[DictConfig, Job]:
    values = decode(exact)
    job: Job = values.pop("hydra")
    config = OmegaConf.create(_typed(values, dict(job["types"]), []))
    lacking = {key: value for key, value in ignored.items() if key not in flatten(values)}
    for key, value in (lacking | ({job["seed_key"]: seed} if job["seed_key"] else {})).items():
        OmegaConf.update(config, key, value, force_add=True)
    for node, kind in _typed_nodes(config):
        OmegaConf.set_readonly(node, kind.__dataclass_params__.frozen or None)
    OmegaConf.get_cache(config)["now"].update({tuple(pattern): text for *pattern, text in job.get("now", [])})
    return config, job


def _typed(value: Any, types: dict[str, str], path: list[str]) -> Any:
    """With the dataclass behind each node that had one, which checks and converts the node's values."""
    if isinstance(value, list):
        return [_typed(item, types, [*path, str(index)]) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    items = {key: _typed(item, types, [*path, str(key)]) for key, item in value.items()}
    try:
        node = OmegaConf.structured(pkgutil.resolve_name(types[".".join(path)]))
    except (KeyError, AttributeError):  # It had none, or one that was made at run time.
        return items
    unfreeze(node)
    with flag_override(node, "struct", False):
        for key, item in items.items():
            node[key] = item
    keep_keys(node, list(items))
    return node


def _typed_nodes(config: DictConfig) -> list[tuple[Any, Any]]:
    return [(node := OmegaConf.select(config, path), OmegaConf.get_type(node)) for path, _ in _types(config, [])]


def arrives_otherwise(stored: Cell, cell: Cell) -> bool:
    """Of two cells with one identity: whether their jobs get keys of other types, in another order, or other keys."""
    before, now = (decode(found.delivery.exact) for found in (stored, cell))
    if before["hydra"].get("every_field"):
        nodes = _typed_nodes(rebuild(cell.delivery.exact, {}, 0)[0])
        if any(field.name not in list(node) for node, kind in nodes for field in dataclasses.fields(kind)):
            return True
    return layout(stored.config) != layout(cell.config) or _other_keys(before) != _other_keys(now)


def _other_keys(value: Any) -> set[str]:
    """The keys of each dict that has some which are not text."""
    if isinstance(value, dict):
        own = set() if all(isinstance(key, str) for key in value) else {repr(list(value))}
        return own | _other_keys(list(value.values()))
    return set().union(*map(_other_keys, value)) if isinstance(value, list) else set()


def _resolved_as_job(composed: DictConfig, seed_key: str, number: int) -> Any:
    """With made-up values for all that differs between two jobs of one cell."""
    config = copy.deepcopy(composed)
    OmegaConf.clear_cache(config)
    OmegaConf.register_new_resolver("now", lambda _: str(number), replace=True)
    text = str(number)
    made_up = {"job.num": number, "job.id": text, "job.override_dirname": text, "overrides.task": [text]}
    made_up |= dict.fromkeys(("runtime.output_dir", "runtime.cwd", "run.dir", "sweep.dir", "sweep.subdir"), text)
    with flag_override(config, "readonly", False):
        for key, value in made_up.items():
            OmegaConf.update(config.hydra, key, value)
        if seed_key:
            OmegaConf.update(config, seed_key, OmegaConf.select(config, seed_key) + number)
    previous = HydraConfig.instance().cfg
    HydraConfig.instance().set_config(config)
    try:
        task = {key: _resolved(config, key) for key in config if key != "hydra"}
        return task | {"hydra": _resolved(config.hydra.job, "env_set")}
    finally:
        HydraConfig.instance().cfg = previous
        setup_globals()


def _resolved(parent: Any, key: Any) -> Any:
    try:
        value = parent[key]
    except Exception:
        return object()  # Stock Hydra complains only if the job reads this key. It equals nothing.
    if isinstance(value, DictConfig):
        return {name: _resolved(value, name) for name in value}
    return [_resolved(value, index) for index in range(len(value))] if isinstance(value, ListConfig) else value


def _settled(raw: Any, first: Any, second: Any) -> Any:
    """Interpolations are resolved where both jobs agree. The others stay as written."""
    if isinstance(raw, dict):
        return {key: _settled(item, first[key], second[key]) for key, item in raw.items()}
    if isinstance(raw, list):
        return list(map(_settled, raw, first, second))
    return first if isinstance(raw, str) and "${" in raw and _is_plain(first) and first == second else raw


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return value is None or type(value) in (str, int, float, bool)


def _types(node: Container, path: list[str]) -> Iterator[tuple[str, str]]:
    """The dataclass behind each node that has one."""
    for key, child in nested(node).items():
        yield from _types(child, [*path, str(key)]) if path or key != "hydra" else []
    kind = OmegaConf.get_type(node)
    if kind and dataclasses.is_dataclass(kind) and "<locals>" not in kind.__qualname__:
        yield ".".join(path), f"{kind.__module__}:{kind.__qualname__}"
