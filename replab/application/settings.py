"""A job's config as a cell, and back."""

import copy
import dataclasses
import pkgutil
from collections.abc import Iterator
from typing import Any, cast

from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import setup_globals
from omegaconf import Container, DictConfig, ListConfig, OmegaConf, flag_override

from replab import scripts
from replab.launchers.model.config import Config, flatten, without


def describe(composed: DictConfig, seed_key: str, ignore: list[str]) -> tuple[Config, Config]:
    """What identifies the job, the seed aside, and what else a worker needs to rebuild its config."""
    first, second = (_resolved_as_job(composed, seed_key, number) for number in (0, 1))
    late: list[list[Any]] = []
    values = _settled(cast(Config, OmegaConf.to_container(composed, enum_to_str=True)), first, second, [], late)
    settings = without(values, ["hydra", seed_key, *ignore])
    kept = flatten(settings)
    ignored = {key: value for key, value in flatten(without(values, ["hydra", seed_key])).items() if key not in kept}
    hydra = without(values["hydra"], ["launcher", "sweeper", "help", "hydra_help", "runtime.config_sources"])
    shape = {"late": late, "types": list(_types(composed, [])), "number_keys": list(_number_keys(first, []))}
    return settings, {"ignored": ignored, "hydra": hydra, **shape}


def rebuild(settings: Config, resources: Config, seed: int) -> DictConfig:
    values = scripts.literal(settings)
    for *path, key in resources["late"]:
        if isinstance(parent := _at(values, path), list) or (parent and key in parent):
            parent[key] = _at(settings, [*path, key])
    for *path, key in reversed(resources["number_keys"]):
        if (parent := _at(values, path)) and str(key) in parent:
            parent[key] = parent.pop(str(key))
    config = OmegaConf.create(values)
    seeded = {resources["seed_key"]: seed} if resources["seed_key"] else {}
    for key, value in (resources["ignored"] | seeded).items():
        OmegaConf.update(config, key, value)
    for path, kind in resources["types"]:
        node, typed = OmegaConf.select(config, path), OmegaConf.structured(pkgutil.resolve_name(kind))
        with flag_override(typed, ["struct", "readonly"], False):
            typed.merge_with(node)
        if path:
            OmegaConf.update(config, path, typed, merge=False)
        else:
            config = typed
    return config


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
        return {key: _resolved(config, key) for key in config if key != "hydra"}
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


def _settled(raw: Any, first: Any, second: Any, path: list[Any], late: list[list[Any]]) -> Any:
    """Interpolations are resolved where both jobs agree. The others stay as written, and are listed in `late`."""
    if isinstance(raw, dict):
        return {
            str(key): _settled(item, first[key], second[key], [*path, str(key)], late) if key in first else item
            for key, item in raw.items()
        }
    if isinstance(raw, list):
        return [_settled(item, first[at], second[at], [*path, at], late) for at, item in enumerate(raw)]
    if not (isinstance(raw, str) and "${" in raw):
        return raw
    if _is_plain(first) and first == second:
        return first
    late.append(path)
    return raw


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return value is None or type(value) in (str, int, float, bool)


def _number_keys(values: Any, path: list[Any]) -> Iterator[list[Any]]:
    """JSON turns every key into text."""
    for key, item in values.items() if isinstance(values, dict) else enumerate(values if type(values) is list else []):
        yield from [[*path, key]] if isinstance(values, dict) and isinstance(key, int | float) else []
        yield from _number_keys(item, [*path, str(key) if isinstance(values, dict) else key])


def _types(node: Any, path: list[str]) -> Iterator[tuple[str, str]]:
    """The dataclass behind each node that has one, the innermost first."""
    if isinstance(node, Container) and not (node._is_none() or node._is_missing() or node._is_interpolation()):
        for key in node if isinstance(node, DictConfig) else range(len(node)):  # type: ignore[arg-type]
            yield from _types(node._get_node(key), [*path, str(key)]) if path or key != "hydra" else []
        kind = OmegaConf.get_type(node)
        if kind and dataclasses.is_dataclass(kind) and "<locals>" not in kind.__qualname__:
            yield ".".join(path), f"{kind.__module__}:{kind.__qualname__}"


def _at(values: Any, path: list[Any]) -> Any:
    for key in path:
        values = values.get(key) if isinstance(values, dict) else values and values[key]
    return values
