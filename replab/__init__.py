"""Takes a question from a locked protocol to a verdict. Each name is imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from replab.analysis.compare.functions import compare, power
    from replab.analysis.compare.power import SeedsNeeded
    from replab.analysis.compare.result import Comparison
    from replab.analysis.tables.frames import load_curves, load_runs
    from replab.launchers.evidence.run import Run
    from replab.launchers.execution.local.task import current_run
    from replab.launchers.model.errors import InputError
    from replab.packaged import Cell, LaunchConfig, Study, main
    from replab.studies.function import study

__all__ = [
    "Cell", "Comparison", "InputError", "LaunchConfig", "Run", "SeedsNeeded", "Study", "compare", "current_run",
    "load_curves", "load_runs", "main", "power", "study",
]  # fmt: skip

_HOMES = {
    **dict.fromkeys(["Cell", "LaunchConfig", "Study", "main"], "packaged"),
    **dict.fromkeys(["compare", "power"], "analysis.compare.functions"),
    **dict.fromkeys(["load_curves", "load_runs"], "analysis.tables.frames"),
    "Comparison": "analysis.compare.result",
    "InputError": "launchers.model.errors",
    "Run": "launchers.evidence.run",
    "SeedsNeeded": "analysis.compare.power",
    "current_run": "launchers.execution.local.task",
    "study": "studies.function",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module(f"{__name__}.launchers.provenance.installation").distribution().version
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
