"""Command-line overrides, expanded into the values that they sweep."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser, create_functions
from hydra.core.override_parser.types import ChoiceSweep, Override, RangeSweep
from hydra.errors import HydraException

from replab.launchers.model.errors import InputError, require
from replab.launchers.planning import hydra_internals

MAX_UNITS = 100_000
TOO_MANY_UNITS = f"a sweep is limited to {MAX_UNITS:,} units"


@dataclass(frozen=True)
class Axis:
    """One override: its key as typed, with any `+` or `~`, and each value as override text."""

    key: str
    values: Sequence[str]
    is_sweep: bool = False

    @property
    def name(self) -> str:
        return self.key.lstrip("+~")

    def overrides(self) -> list[str]:
        return [f"{self.key}={value}" for value in self.values] or [self.key]


def as_text(value: Any) -> str:
    """A value as an override writes it."""
    if isinstance(value, list):
        return f"[{','.join(map(as_text, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{as_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, str):
        return "'{}'".format(re.sub(r"(\\*)('|$)", lambda m: m[1] * 2 + ("\\'" if m[2] else ""), value))
    return repr(value) if isinstance(value, float) else json.dumps(value)


@cache
def read(argument: str) -> Override:
    try:
        [override] = _parser().parse_overrides([argument])
    except HydraException as error:
        key, _, value = argument.partition("=")
        advice = f'. If it is one text, quote it for Hydra too, as in "{key}={as_text(value)}"' if value else ""
        raise InputError(f"cannot read {argument!r}: {str(error).splitlines()[0]}{advice}") from error
    return override


@cache
def _parser() -> OverridesParser:
    functions = create_functions()
    functions.functions["sort"] = _sort
    return OverridesParser(functions)


def _sort(*values: Any, **named: Any) -> Any:
    """Hydra 1.3 reverses a range into other numbers, unless its step divides its span. It sorts a list rightly."""
    listed = {name: _listed(value) for name, value in named.items()}
    return hydra_internals.sort(*map(_listed, values), **listed)


def _listed(value: Any) -> Any:
    if not isinstance(value, RangeSweep):
        return value
    _require_small(value, "range")
    return ChoiceSweep(list=list(value.range()))


def _require_small(sweep: RangeSweep, argument: str) -> None:
    require(sweep.step, f"{argument}: the step is zero")
    assert sweep.start is not None and sweep.stop is not None
    require((sweep.stop - sweep.start) / sweep.step <= MAX_UNITS, f"{argument}: {TOO_MANY_UNITS}")


def parse(arguments: Sequence[str], paths: Collection[str] = ()) -> dict[str, Axis]:
    """The keys `paths` are taken as the shell passed them, since Hydra's grammar refuses accents and brackets."""
    axes: dict[str, Axis] = {}
    for argument in arguments:
        axis = _parse_one(_quoted(argument) if argument.partition("=")[0] in paths else argument)
        require(axis.name not in axes, f"{axis.name} is given twice; to sweep it, write {axis.name}=a,b")
        axes[axis.name] = axis
    return axes


def _quoted(argument: str) -> str:
    key, _, text = argument.partition("=")
    require(text, f"{key} is empty")
    return argument if text == "null" or text[0] in "'\"" else f"{key}={as_text(text)}"


def _parse_one(argument: str) -> Axis:
    override = read(argument)
    key = override.get_key_element()
    if not override.is_sweep_override():
        return Axis(key, [argument.partition("=")[2]] if "=" in argument else [])
    require(override.is_discrete_sweep() and not override.is_hydra_override(), f"{argument} cannot be swept")
    if isinstance(sweep := override.value(), RangeSweep):
        _require_small(sweep, argument)
    if GlobalHydra.instance().is_initialized():
        override.config_loader = GlobalHydra.instance().config_loader()  # For glob().
    try:
        values = list(override.sweep_string_iterator())
    except HydraException as error:
        raise InputError(f"{argument} cannot be swept; list the values") from error
    require(values, f"{argument} is empty")
    require(len(set(values)) == len(values), f"{argument} repeats a value")
    return Axis(key, values, is_sweep=True)
