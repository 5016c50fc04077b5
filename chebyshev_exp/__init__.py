"""The Chebyshev policies study."""

from typing import Any


def __getattr__(name: str) -> Any:
    # `python -m` runs this file while the working directory can still hide our packages, so it imports nothing.
    if name == "load_policy":
        from chebyshev_exp.recorded import load_policy

        return load_policy
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
