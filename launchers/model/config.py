"""A user's config as nested dicts, and the few things that are done with one."""

import hashlib
import json
from collections.abc import Callable, Collection, Mapping
from typing import Any

Config = dict[str, Any]
#: A record as it is written to a file, or read from one.
Json = dict[str, Any]


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def flatten(config: Mapping[str, Any], prefix: str = "") -> Config:
    flat: Config = {}
    for key, value in config.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def without(config: Mapping[str, Any], keys: Collection[str], prefix: str = "") -> Config:
    """A config less some dotted keys, and all below them."""
    return {
        key: without(value, keys, f"{prefix}{key}.") if isinstance(value, Mapping) else value
        for key, value in config.items()
        if f"{prefix}{key}" not in keys
    }


def differing(one: Config, other: Config) -> list[str]:
    """Of two flat configs. They are compared as identities are, so that -0.0 is not 0.0."""
    texts = [{key: json.dumps(value, sort_keys=True) for key, value in flat.items()} for flat in (one, other)]
    return sorted(key for key in one | other if texts[0].get(key) != texts[1].get(key))


def map_text(value: Any, change: Callable[[str], str]) -> Any:
    """Of a value that JSON can hold: the same, with every text in it changed. Keys stay."""
    if isinstance(value, dict):
        return {key: map_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
