"""The study's locked settings."""

from functools import cache

from replab.packaged import CONF, FrozenProtocol, Lock

CONFIG_DIR = CONF / "chebyshev"


@cache
def frozen() -> FrozenProtocol:
    """As they were first locked, so that no amendment moves the reference for regret."""
    return FrozenProtocol(**Lock.load(CONFIG_DIR / "chebyshev.lock.json").entries[0])  # type: ignore[misc]


def cell_name(env: str, method: str) -> str:
    return f"{env}/{method}"


def analytic_constants() -> tuple[float, float]:
    algo = frozen().cells[cell_name("mountaincar", "analytic")]["settings"]["algo"]
    return algo["c1"], algo["c2"]
