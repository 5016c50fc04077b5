"""Which of an application's interpolations are in a unit's identity by their value, and which as written."""

from collections import defaultdict
from typing import Any

from omegaconf import DictConfig, ListConfig, OmegaConf

from replab.launchers.planning import hydra_internals
from replab.launchers.planning.composer import Job, interpolations_in

#: The keys that lead to a value.
KeyPath = tuple[Any, ...]
ENV_SET_PATH = ("hydra", "job", "env_set")
FOLDER_KEYS = ("runtime.output_dir", "runtime.cwd", "run.dir", "sweep.dir", "sweep.subdir")


def interpolations_of(job: Job) -> dict[KeyPath, str]:
    """Those of the task, and those of `hydra.job.env_set`."""
    variables = OmegaConf.to_container(job.merged.hydra.job.env_set)
    return job.interpolations | dict(interpolations_in(variables, ENV_SET_PATH))


def settled_values(job: Job, seed_key: str, seed: int) -> dict[KeyPath, Any]:
    """The values of the interpolations that depend on neither the seed, the time, nor the job's number and folder."""
    if not (paths := list(interpolations_of(job))):
        return {}
    cache = OmegaConf.get_cache(job.task)
    try:
        first, second = (_resolved_as_job(job, paths, seed_key, seed, number) for number in (0, 1))
    finally:
        OmegaConf.set_cache(job.task, cache)
    return {path: first[path] for path in paths if _is_plain(first[path]) and first[path] == second[path]}


def with_values(written: Any, values: dict[KeyPath, Any], path: KeyPath = ()) -> Any:
    if isinstance(written, dict):
        return {key: with_values(item, values, (*path, key)) for key, item in written.items()}
    if isinstance(written, list):
        return [with_values(item, values, (*path, index)) for index, item in enumerate(written)]
    return values.get(path, written)


def _resolved_as_job(job: Job, paths: list[KeyPath], seed_key: str, seed: int, number: int) -> dict[KeyPath, Any]:
    """With made-up values for all that differs between two jobs of one cell."""
    text = str(number)
    made_up = {"job.num": number, "job.id": text, "job.override_dirname": text, "overrides.task": [text]}
    OmegaConf.clear_cache(job.task)
    OmegaConf.get_cache(job.task)["now"] = defaultdict(lambda: text)
    with (
        job.running(of_hydra=made_up | dict.fromkeys(FOLDER_KEYS, text)),
        hydra_internals.swapped(job.task, {seed_key: seed + number} if seed_key else {}),
    ):
        return {path: _resolved(job.task, *path) for path in paths}


def _resolved(node: Any, *path: Any) -> Any:
    try:
        for key in path:
            node = node[key]
    except Exception:
        return object()  # Stock Hydra complains only if the job reads this key. It equals nothing.
    if isinstance(node, DictConfig):
        return {key: _resolved(node, key) for key in node}
    if isinstance(node, ListConfig):
        return [_resolved(node, index) for index in range(len(node))]
    return node


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return value is None or type(value) in (str, int, float, bool)
