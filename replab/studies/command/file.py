"""Reads a study file: a command, with its defaults, its patterns and the options of `@replab.study`."""

import shlex
from pathlib import Path
from typing import Any, cast

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from replab.launchers.model.config import Config
from replab.launchers.model.errors import InputError, require
from replab.launchers.model.units import UNKNOWN_SECONDS
from replab.launchers.planning.overrides import parse
from replab.launchers.planning.planner import checked_seeds, seed_numbers
from replab.studies.command.study import CommandStudy, stem_of

LISTS = ("read", "devices", "ignore", "lower_is_better", "varying", "inputs", "not_inputs")
KINDS: dict[str, tuple[Any, str]] = {
    "command": (str | list, "a command line"),
    "config": (dict, "keys and values"),
    "seeds": (str | int | list, "range(start,stop) or a list of numbers"),
    "metric": (str, "a name"),
    "seconds": (int | float, "a number"),
    **dict.fromkeys(LISTS, (str | list, "a text or a list of texts")),
}


def study_in(path: Path, name: str = "", read: tuple[str, ...] = ()) -> CommandStudy:
    """`name` takes the place of the file's, and `read` has further patterns."""
    require(path.is_file(), f"there is no study file {path}")
    try:
        return _study(path, name or stem_of(path), read)
    except (InputError, ValueError, yaml.YAMLError, OmegaConfBaseException) as error:
        raise InputError(f"{path}: {error}") from error


def _study(path: Path, name: str, read: tuple[str, ...]) -> CommandStudy:
    written = OmegaConf.to_container(OmegaConf.create(path.read_text(encoding="utf-8-sig")))
    require(isinstance(written, dict) and "command" in written, "it lacks `command`")
    given = {key: value for key, value in cast(Config, written).items() if value is not None}
    for key, value in given.items():
        require(key in KINDS, f"{key} is not one of {', '.join(KINDS)}")
        require(isinstance(value, KINDS[key][0]), f"{key}={value}: expected {KINDS[key][1]}")
    lists = {key: _texts(given.get(key, [])) for key in LISTS}
    command = given.get("command", "")
    study = CommandStudy(
        _words(command) if isinstance(command, str) else _texts(command),
        name,
        given.get("config", {}),
        [*lists["read"], *read],
        _seeds(given["seeds"]) if "seeds" in given else (),
        given.get("seconds", UNKNOWN_SECONDS),
        lists["devices"],
        path,
    )
    study.metric, study.outside_identity = given.get("metric", ""), lists["ignore"]
    for key in ("lower_is_better", "varying", "inputs", "not_inputs"):
        setattr(study, key, lists[key])
    return study


def _words(command: str) -> list[str]:
    words = shlex.split(command.replace("\\\n", " "))
    for word in words:
        is_for_a_shell = word in ("|", "||", "&&", ";", ">", ">>", "<", "2>&1")
        require(not is_for_a_shell, f"no shell sees the command, so {word} would be an argument: put it into a script")
    return words


def _texts(value: str | list[Any]) -> list[str]:
    return [value] if isinstance(value, str) else list(map(str, value))


def _seeds(written: str | int | list[int]) -> list[int]:
    seeds = written if isinstance(written, list) else seed_numbers(parse([f"seed={written}"])["seed"].values)
    return list(checked_seeds(seeds))
