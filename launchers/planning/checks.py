"""Checks that studies make of a resolved config."""

from collections.abc import Collection, Mapping

from replab.launchers.model.config import Config, flatten
from replab.launchers.model.errors import require


def require_between(config: Config, ranges: Mapping[str, tuple[float, float]]) -> None:
    """Check those of the dotted keys that the config has. The ends are included."""
    flat = flatten(config)
    for key, (low, high) in ranges.items():
        if flat.get(key) is not None:
            require(low <= flat[key] <= high, f"{key}={flat[key]}: must be from {low:,} to {high:,}")


def require_choice(config: Config, key: str, choices: Collection[str]) -> None:
    value = flatten(config)[key]
    require(value in choices, f"{key}={value}: choose from {', '.join(choices)}")
