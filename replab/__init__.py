"""Takes a question from a locked protocol to a verdict. Each name is imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from replab import released_names

if TYPE_CHECKING:
    from replab.analysis.frames import load_curves, load_runs
    from replab.function import study
    from replab.launchers.evidence.run import Run, current_run
    from replab.launchers.model.errors import InputError
    from replab.launchers.model.units import Cell
    from replab.launchers.planning.schema import LaunchConfig
    from replab.packaged import Study

__all__ = ["Cell", "InputError", "LaunchConfig", "Run", "Study", "current_run", "load_curves", "load_runs", "study"]

_HOMES = {
    "Cell": "launchers.model.units",
    "InputError": "launchers.model.errors",
    "LaunchConfig": "launchers.planning.schema",
    "Run": "launchers.evidence.run",
    "Study": "packaged",
    "current_run": "launchers.evidence.run",
    "load_curves": "analysis.frames",
    "load_runs": "analysis.frames",
    "study": "function",
}

released_names.install()


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module(f"{__name__}.launchers.provenance.installation").distribution().version
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
