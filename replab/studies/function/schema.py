"""A function's config dataclass as Hydra composes it."""

import copy
import dataclasses
import re
import types
import typing
from enum import Enum
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf, ValidationError

from replab.launchers.model.config import map_text
from replab.launchers.model.values import literal
from replab.launchers.planning.schema import LaunchConfig
from replab.studies.function.config_class import ConfigClass, Nested, written

SCALARS = (int, float, str, bool, bytes, Path, Enum)


def register(config: ConfigClass, seeds: list[int]) -> None:
    """The schema is the launcher's keys, and a stand-in for the dataclass that only holds its default values."""
    launch = [(key.name, key.type, _field(_default(key))) for key in dataclasses.fields(LaunchConfig)]
    own = [field for field in _fields(config, Nested(config.kind, {})) if field[0] != "seed"]
    fields = {field[0]: field for field in [*launch, ("planned_seeds", list[int], _field(seeds)), *own]}
    ConfigStore.instance().store(name="function_schema", node=dataclasses.make_dataclass("Config", fields.values()))


def _default(key: dataclasses.Field[Any]) -> Any:
    return key.default_factory() if callable(key.default_factory) else key.default


def _field(value: Any) -> Any:
    return dataclasses.field(default_factory=lambda: copy.deepcopy(value))


def _fields(config: ConfigClass, nested: Nested) -> list[tuple[str, Any, Any]]:
    fields = []
    for name, hint in config.hints(nested.kind).items():
        default = config.default(nested.kind, name, nested.arguments)
        if isinstance(default, Nested):
            kind = dataclasses.make_dataclass(default.kind.__name__, _fields(config, default))
            fields.append((name, kind | None if _is_optional(hint) else kind, _field(kind())))
        else:
            value = map_text(written(default), lambda text: _as_default(text, config))
            fields.append((name, _fitting(_checkable(hint), value), _field(value)))
    return fields


def _as_default(text: str, config: ConfigClass) -> str:
    """`${name}` is an interpolation if the config has such a key, and otherwise text, as in a template."""
    keys = [*config.hints(config.kind), *(key.name for key in dataclasses.fields(LaunchConfig))]
    return literal(text) if any(name not in keys for name in re.findall(r"\$\{(\w+)}", text)) else text


def _fitting(hint: Any, default: Any) -> Any:
    """Python does not hold a default to its field's type, as in `steps: int = 1e4`."""
    hint = hint | None if default is None and hint is not Any else hint
    try:
        OmegaConf.structured(dataclasses.make_dataclass("Field", [("value", hint, _field(default))]))
    except ValidationError:
        return Any
    return hint


def _is_optional(hint: Any) -> bool:
    return typing.get_origin(hint) in (typing.Union, types.UnionType) and types.NoneType in typing.get_args(hint)


def _checkable(hint: Any) -> Any:
    """The part of a type that OmegaConf can check. `ConfigClass` sees to the rest."""
    origin, inner = (
        typing.get_origin(hint),
        [kind for kind in typing.get_args(hint) if kind not in (..., types.NoneType)],
    )
    if _is_optional(hint) and len(inner) == 1:
        return Any if (kind := _checkable(inner[0])) is Any else kind | None
    if origin in (list, tuple) and len(set(inner)) == 1:
        return types.GenericAlias(list, _checkable(inner[0]))
    if origin is dict and inner and inner[0] in (str, int, float, bool):
        return types.GenericAlias(dict, (inner[0], _checkable(inner[1])))
    return hint if isinstance(hint, type) and (hint in SCALARS or issubclass(hint, Enum)) else Any
