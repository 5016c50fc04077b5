"""An application's config as its cell stores it, and as a job gets it back."""

import dataclasses
import pkgutil
from collections.abc import Iterator
from typing import Any, TypedDict

from omegaconf import Container, DictConfig, OmegaConf, flag_override

from replab.launchers.model.config import Config, Json, flatten
from replab.launchers.model.units import Cell
from replab.launchers.model.values import decode, layout
from replab.launchers.planning.hydra_internals import keep_keys, nested, unfreeze


class Extras(TypedDict, total=False):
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


def rebuild(exact: Any, ignored: Config, seed: int) -> tuple[DictConfig, Extras]:
    values = decode(exact)
    job: Extras = values.pop("hydra")
    config = OmegaConf.create(_typed(values, dict(job["types"]), []))
    present = flatten(values) if ignored else {}
    lacking = {key: value for key, value in ignored.items() if key not in present}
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
    return [(node := OmegaConf.select(config, path), OmegaConf.get_type(node)) for path, _ in types_in(config, [])]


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


def types_in(node: Container, path: list[str]) -> Iterator[tuple[str, str]]:
    """The dataclass behind each node that has one."""
    for key, child in nested(node).items():
        yield from types_in(child, [*path, str(key)])
    kind = OmegaConf.get_type(node)
    if kind and dataclasses.is_dataclass(kind) and "<locals>" not in kind.__qualname__:
        yield ".".join(path), f"{kind.__module__}:{kind.__qualname__}"
