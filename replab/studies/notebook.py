"""A study that no worker can import, such as one in a notebook's cell. It travels by cloudpickle.

Its source and that of the functions it calls are its code. The other globals that it uses are its data.
"""

import contextlib
import os
import pickle
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import cloudpickle

from replab.launchers.evidence.files import replacing
from replab.launchers.model.config import fingerprint
from replab.launchers.model.source import Source
from replab.launchers.provenance import recorder
from replab.launchers.provenance.tree import behind_libraries, files_of, is_library, own_search_path
from replab.studies.notebook_inputs import Pickler, Survey, SurveyByBytes, has_to_travel
from replab.studies.scripts import Script


class Definition:
    def __init__(self, root: Any, name: str, script: str | None = None, also: Collection[str] = ()) -> None:
        """`root` has the method `run_unit`. `also` names more of the main module's globals that a unit looks up."""
        main = vars(sys.modules["__main__"])
        named = {key: main[key] for key in also if key in main}
        self.root, self.survey = root, Survey(root, named)
        by_bytes = cache(lambda: SurveyByBytes(root, named))
        #: The code and the values that a stored result may name.
        self.held: tuple[Any, Any] = (
            _Held(self.survey.code, lambda: by_bytes().code),
            _Held(self.survey.values, lambda: by_bytes().values),
        )
        files = [file for module in sorted(self.survey.modules) for file in files_of(module)]
        key = fingerprint([{key: code.hex() for key, code in self.survey.code.items()}, self.survey.values])[:16]
        typed = os.path.relpath(script) if script else f"{name}.py"
        search_path = list(dict.fromkeys([str(Path(typed).absolute().parent), *own_search_path(), *self._homes()]))
        loader, file = f"{__name__}:load", Path(script or "").name
        self.source = Source(
            loader, [key], search_path, [], file, typed, files, pickled=True, behind=behind_libraries()
        )

    def _homes(self) -> Iterator[str]:
        """The folders that the user's modules came from. A notebook may have changed its directory since."""
        for names in (vars(sys.modules[name]) for name in sorted(self.survey.modules) if name in sys.modules):
            if (file := names.get("__file__")) and not is_library(file):
                yield Script.of(names).home

    def save(self, runs: Path) -> None:
        """Write it where the study's workers look for it."""
        path = file_of(runs, self.source.arguments[0])
        path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            for module in filter(has_to_travel, list(sys.modules.values())):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
            with replacing(path) as draft, draft.open("wb") as file:
                Pickler(file).dump((self.root, self.survey.named, (self.survey.code, self.survey.values)))


class _Held(Mapping[str, Any]):
    """A survey's inputs. Every global is hashed a second time only if a stored result names one that they lack."""

    def __init__(self, inputs: Mapping[str, Any], by_bytes: Callable[[], Mapping[str, Any]]) -> None:
        self.inputs, self.by_bytes = inputs, by_bytes

    def __getitem__(self, name: str) -> Any:
        if name in self.inputs or not name.startswith("<"):
            return self.inputs[name]
        return self.by_bytes()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.inputs)

    def __len__(self) -> int:
        return len(self.inputs)


def file_of(runs: Path, key: str) -> Path:
    return runs / ".definitions" / f"{key}.pickle"


def load(key: str) -> Any:
    current = recorder.current()
    assert current
    root, named, (code, values) = pickle.loads(file_of(current.runs, key).read_bytes())
    vars(sys.modules["__main__"]).update(named)  # For whatever looks them up by name, as pickle and `_target_` do.
    for name, text in code.items():
        current.add_code(name, text)
    for name, digest in values.items():
        current.add_value(name, digest)
    return root
