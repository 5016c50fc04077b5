"""The study's frozen settings."""

from functools import cache

from replab.launchers.protocol import FrozenProtocol
from replab.launchers.study import CONF

CONFIG_DIR = CONF / "chebyshev"


@cache
def frozen() -> FrozenProtocol:
    return FrozenProtocol.load(CONFIG_DIR / "protocol.json")


def cell_name(env: str, method: str) -> str:
    return f"{env}/{method}"


def analytic_constants() -> tuple[float, float]:
    algo = frozen().cells[cell_name("mountaincar", "analytic")]["settings"]["algo"]
    return algo["c1"], algo["c2"]
