"""The Chebyshev policies study."""

from typing import Any


def __getattr__(name: str) -> Any:
    # On first use, so that importing any other part of the study stays quick.
    if name == "load_policy":
        from chebyshev_exp.recorded import load_policy

        return load_policy
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
