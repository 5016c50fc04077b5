"""The two stored forms of a config: the exact one that a unit gets back, and the plain one of its identity."""

import json
import math
import pkgutil
import re
from enum import Enum
from pathlib import Path, PurePath
from typing import Any

#: In the exact form, `{TAG: [kind, content]}` is a value that JSON has no type for.
TAG = "!"


def plain(value: Any) -> Any:
    """As JSON gives it back: keys, paths and enums as text, tuples as lists, and a zero without its sign."""
    if isinstance(value, dict):
        keys = map(plain, value)
        return {k if isinstance(k, str) else json.dumps(k): plain(v) for k, v in zip(keys, value.values(), strict=True)}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, float):
        return value + 0.0
    return value if value is None or isinstance(value, int | str) else str(value)


def encode(value: Any) -> Any:
    """What `decode` turns into the very same value again, with its types and the order of its keys."""
    if isinstance(value, dict):
        if all(type(key) is str for key in value) and TAG not in value:
            return {key: encode(item) for key, item in value.items()}
        return {TAG: ["dict", [[encode(key), encode(item)] for key, item in value.items()]]}
    if isinstance(value, list | tuple):
        items = list(map(encode, value))
        return items if isinstance(value, list) else {TAG: ["tuple", items]}
    if isinstance(value, set | frozenset):
        return {TAG: [type(value).__name__, sorted(map(encode, value), key=repr)]}
    if isinstance(value, Enum):
        return {TAG: ["enum", [f"{type(value).__module__}:{type(value).__qualname__}", value.name]]}
    if isinstance(value, PurePath):
        return {TAG: ["path", str(value)]}
    if isinstance(value, bytes):
        return {TAG: ["bytes", value.hex()]}
    if isinstance(value, float) and not math.isfinite(value):
        return {TAG: ["float", repr(float(value))]}
    return value


def decode(stored: Any) -> Any:
    if isinstance(stored, list):
        return list(map(decode, stored))
    if not isinstance(stored, dict):
        return stored
    if TAG not in stored:
        return {key: decode(item) for key, item in stored.items()}
    kind, content = stored[TAG]
    if kind == "enum":
        return pkgutil.resolve_name(content[0])[content[1]]
    makers: dict[str, Any] = {"dict": dict, "tuple": tuple, "path": Path, "bytes": bytes.fromhex, "float": float}
    makers |= {"set": set, "frozenset": frozenset}
    return makers[kind](decode(content))


def entries(stored: dict[str, Any]) -> dict[str, Any]:
    """The values of an encoded dict, by their keys as text. They stay encoded, so no enum has to be imported."""
    return {str(key): item for key, item in stored[TAG][1]} if TAG in stored else stored


def layout(value: Any) -> Any:
    """A config's keys, with their types and in their order, and none of its values."""
    if isinstance(value, dict):
        return [(repr(key), layout(item)) for key, item in value.items()]
    return [layout(item) for item in value if isinstance(item, dict | list)] if isinstance(value, list) else None


def literal(text: str) -> str:
    """Text that OmegaConf will not take for an interpolation."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
