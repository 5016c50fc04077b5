"""What a fork server does once for all its units: the script's first imports, or a packaged study's warm-up."""

import contextlib
import importlib
import sys
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from replab.launchers.execution.local import first_imports, worker
from replab.launchers.execution.local.task import TASK_VARIABLE, set_variables
from replab.launchers.execution.logs.files import mlflow_variables
from replab.launchers.model.config import Json, differing
from replab.launchers.model.source import Source
from replab.launchers.provenance import machine, watching
from replab.launchers.provenance.stored_code import pinned
from replab.launchers.provenance.tree import Tree


class SpoiltError(Exception):
    """An import has done something that units cannot share."""

    def __init__(self, harmless_imports: int) -> None:
        self.harmless_imports = harmless_imports


def prepare(study: Json, preload: list[str], most_imports: int | None, config: Any) -> Any:
    """Returns the loaded study after a warm-up, and otherwise None.

    `study` is for `worker.start_recording`, and `config` is that of one of the server's units.
    """
    source, batch = Source(**study["source"]), Path(study["batch"])
    own_variables = _set_common_variables(batch)
    watching.watch_imports()
    recorder = worker.start_recording(**study)
    warm_study = None
    if preload:
        warm_study = _warm_study(source, preload)
    else:
        _import_first(source, batch, most_imports, own_variables, config)
    _observe_machine()
    with contextlib.suppress(OSError):
        recorder.notes()  # It stores the code once, for all workers.
    return warm_study


def _set_common_variables(batch: Path) -> list[str]:
    """Sets those that are the same for every unit, since an import may read them. Returns the names of the others."""
    one, other = mlflow_variables(batch / "one"), mlflow_variables(batch / "other")
    own = differing(one, other)
    set_variables({name: value for name, value in one.items() if name not in own})
    return [TASK_VARIABLE, *own]


def _import_first(source: Source, batch: Path, most: int | None, own_variables: list[str], config: Any) -> None:
    """A worker loads replab's side of the study before the script, and so does this."""
    loader = source.loader.partition(":")[0]
    ours = importlib.import_module(loader) if loader.startswith("replab.") else None
    tree = Tree.of(source)
    if source.runs_first and (script := tree.find(source.runs_first[-1])):
        sys.argv[:] = [str(script)]
    imports = first_imports.Opening(tree, partial(pinned, batch=batch)).imports(source.runs_first)
    harmless = first_imports.make(islice(imports, most), tree, own_variables)
    if harmless is not None:
        raise SpoiltError(harmless)
    if prepare_server := getattr(ours, "prepare_server", None):
        prepare_server(config)


def _warm_study(source: Source, preload: list[str]) -> Any:
    """What fails here fails again in each worker, where it is recorded as that attempt's failure."""
    from replab.launchers.execution.local.warm_up import warm_up

    try:
        study = worker.load(source)
    except (Exception, SystemExit):
        return None
    warm_up(preload)
    return study


def _observe_machine() -> None:
    """It remembers what it finds, which spares each worker the search. The modules that it needs are no unit's."""
    before = set(sys.modules)
    machine.observe()
    for name in sys.modules.keys() - before:
        del sys.modules[name]
