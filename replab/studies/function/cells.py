"""From a function's composed config to its cell, and from a cell to the config's instance."""

import contextlib
import copy
import dataclasses
from collections.abc import Sequence
from enum import Enum
from pathlib import PurePath
from typing import Any

from replab.launchers.model.config import Config, flatten, without
from replab.launchers.model.errors import InputError
from replab.launchers.model.units import Cell, Delivery
from replab.launchers.model.values import decode, encode, layout, plain
from replab.launchers.planning.study import OTHER_LAYOUT
from replab.studies.function.config_class import ConfigClass, Nested, written


def cell_of(name: str, config: ConfigClass, composed: Config, ignore: Sequence[str]) -> Cell:
    values = written({key: composed[key] for key in config.hints(config.kind) if key != "seed"})
    try:
        built = written(config.build(values | {"seed": 0}))
    except Exception as error:
        raise InputError(f"{config.kind.__name__} refuses these settings: {error}") from error
    named = values
    with contextlib.suppress(Exception):  # Stored units have the filled-in values as their identity, where those fit.
        filled = _filled_in(config, values)
        if filled != values and written(config.build(filled | {"seed": 0})) == built:
            named = filled
    exact = without(values, ignore)
    counted = flatten(exact)
    ignored = {key: encode(value) for key, value in flatten(values).items() if key not in counted}
    return Cell(
        {"method": name},
        plain(without(named, ignore)),
        outputs=None,
        resources=ignored,
        delivery=Delivery(encode(exact)),
    )


def with_types(config: ConfigClass, cell: Cell, key: str, given: Any) -> Cell:
    """The cell whose units get the value of a dotted key with the types that it was `given` with in Python."""
    if key in cell.resources:
        value = _retyped(decode(cell.resources[key]), given, enums=False)
        return dataclasses.replace(cell, resources=cell.resources | {key: encode(value)})
    # A field of an enum's type finds its member by name, also where a worker could not import the enum.
    is_untyped = config.hints(config.kind).get(key) in (Any, object)
    for part in reversed(key.split(".")):
        given = {part: given}
    return cell.delivering(exact=encode(_retyped(decode(cell.delivery.exact), given, enums=is_untyped)))


def _retyped(value: Any, given: Any, enums: bool) -> Any:
    """`value` is what composition made of `given`."""
    if isinstance(value, dict) and isinstance(given, dict):
        return {key: _retyped(item, given[key], enums) if key in given else item for key, item in value.items()}
    if isinstance(value, list) and isinstance(given, list | tuple):
        items = [_retyped(item, other, enums) for item, other in zip(value, given, strict=True)]
        return tuple(items) if isinstance(given, tuple) else items
    if isinstance(given, set | frozenset | PurePath) or (enums and isinstance(given, Enum)):
        return given
    return value


def instance(config: ConfigClass, exact: Config, ignored: Config, seed: int) -> Any:
    values: Config = copy.deepcopy(exact) | {"seed": seed}
    for key, value in ignored.items():
        node, (*parents, last) = values, key.split(".")
        for parent in parents:
            node = node.setdefault(parent, {})
        node[last] = decode(value)
    return config.build(values)


def instance_of(config: ConfigClass, cell: Cell, seed: int = 0) -> Any:
    return instance(
        config, cell.config if cell.delivery.exact is None else decode(cell.delivery.exact), cell.resources, seed
    )


def config_change(config: ConfigClass, stored: Cell, cell: Cell) -> str:
    if stored.delivery.exact is None:  # Its units got their config through JSON.
        return "the type of the config's tuples" if _has_tuples(instance_of(config, cell)) else ""
    if repr(stored.delivery.exact) == repr(cell.delivery.exact):
        return ""
    before, now = (instance_of(config, found) for found in (stored, cell))
    if _dict_layouts(before) != _dict_layouts(now):
        return OTHER_LAYOUT
    return "" if _containers(before) == _containers(now) else "the types of the config's values"


def _filled_in(config: ConfigClass, values: Config, nested: Nested | None = None) -> Config:
    """The values, with each default of a nested dataclass as its `__post_init__` leaves it."""
    kind, given = (nested.kind, nested.arguments) if nested else (config.kind, {})
    made = nested and (nested.made or config.build({}, nested))
    fields = dataclasses.fields(kind)
    filled = {
        key.name: written(key.default) for key in fields if not key.init and key.default is not dataclasses.MISSING
    }
    for name, value in values.items():
        default = config.default(kind, name, given)
        if isinstance(default, Nested) and isinstance(value, dict):
            filled[name] = _filled_in(config, value, default)
        else:
            filled[name] = written(getattr(made, name, value)) if made and value == written(default) else value
    return {key.name: filled[key.name] for key in fields if key.name in filled} | filled


def _arguments(value: Any) -> dict[str, Any]:
    return {key.name: getattr(value, key.name, None) for key in dataclasses.fields(value) if key.init}


def _has_tuples(value: Any) -> bool:
    value = _arguments(value) if dataclasses.is_dataclass(value) else value
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    return isinstance(value, tuple) or any(map(_has_tuples, items))


def _containers(value: Any) -> Any:
    """The type of each part of a config that is more than a number or text."""
    inner = _arguments(value) if dataclasses.is_dataclass(value) else value
    if isinstance(inner, dict):
        return {key: found for key, item in inner.items() if (found := _containers(item))}
    if isinstance(inner, list | tuple):
        return [type(inner), *map(_containers, inner)]
    return type(inner) if isinstance(inner, set | frozenset | PurePath | Enum) else None


def _dict_layouts(value: Any) -> Any:
    """The keys of the dicts in a config, in their order. That of a dataclass's own fields changes nothing."""
    if not dataclasses.is_dataclass(value):
        return layout(written(value))
    return {name: found for name, item in _arguments(value).items() if (found := _dict_layouts(item))}
