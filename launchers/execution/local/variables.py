"""The environment variables that replab sets for a unit."""

import random
import sys
from collections.abc import Mapping

from replab.launchers.model.secrets import revealed
from replab.launchers.model.units import Cell, Unit

HASH_SEED = "PYTHONHASHSEED"
HASH_SEEDS = 2**32
THREAD_VARIABLES = (
    *(f"{name}_NUM_THREADS" for name in ("OMP", "MKL", "OPENBLAS", "NUMBA", "NUMEXPR")),
    "VECLIB_MAXIMUM_THREADS",
)
WORKER_VARIABLES = {
    # glibc would hand each large array back to the system, and fault its pages in again at the next step.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    "PYTHONUNBUFFERED": "1",  # What a killed unit printed is evidence too.
    "PYTHONFAULTHANDLER": "1",
}


def of_all_units(launch: Mapping[str, str], threads: int) -> dict[str, str]:
    return {**launch, **WORKER_VARIABLES, **dict.fromkeys(THREAD_VARIABLES, str(threads))}


def from_env_set(cell: Cell, launch: Mapping[str, str]) -> dict[str, str]:
    """Hydra sets an application's itself, once its script has loaded."""
    given = {} if cell.delivery.application_device else cell.delivery.variables
    return {name: revealed(value, secrets_of(cell, launch)) for name, value in given.items()}


def of_unit(unit: Unit, launch: Mapping[str, str]) -> dict[str, str]:
    """Those that its interpreter has to start with."""
    variables = from_env_set(unit.cell, launch)
    chosen = variables.get(HASH_SEED) or launch.get(HASH_SEED)
    if chosen == "random":  # Drawn here, so that it is on record.
        chosen = str(random.SystemRandom().randrange(HASH_SEEDS))
    return variables | {HASH_SEED: chosen or str(0 if unit.cell.preload else unit.seed % HASH_SEEDS)}


def hash_seed_in(variables: Mapping[str, str]) -> int | None:
    """None where Python will not take it: under `python -E` or `-I`, or if it is no number."""
    text = variables[HASH_SEED]
    return int(text) if text.isdecimal() and not sys.flags.ignore_environment else None


def secrets_of(cell: Cell, launch: Mapping[str, str]) -> dict[str, str]:
    return {name: launch[name] for name in cell.delivery.secrets if name in launch}
