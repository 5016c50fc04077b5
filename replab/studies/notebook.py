"""A study that no worker can import, such as one in a notebook's cell. It travels by cloudpickle.

Its source and that of the functions it calls are its code. The other globals that it uses are its data.
"""

import contextlib
import dis
import functools
import hashlib
import inspect
import os
import pickle
import re
import sys
import textwrap
from collections.abc import Collection, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle

from replab.launchers.evidence.files import replacing
from replab.launchers.model.config import fingerprint
from replab.launchers.model.errors import InputError
from replab.launchers.model.source import Source
from replab.launchers.provenance.recorder import Recorder
from replab.launchers.provenance.tree import behind_libraries, files_of, is_library, own_search_path
from replab.studies.scripts import Script

#: What Python, `abc` and `enum` keep in a class for themselves.
INTERNAL = re.compile(r"_\w+_|_abc_impl")


class _Pickler(cloudpickle.Pickler):
    """cloudpickle takes a cached function by its name alone, and fails on a cached property."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type(functools.cache(len))) and value.__module__ == "__main__":
            return _cached, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, functools.cached_property):
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        return super().reducer_override(value)


def _cached(function: FunctionType, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


class Definition:
    def __init__(self, root: Any, name: str, script: str | None = None, also: Collection[str] = ()) -> None:
        """`root` has the method `run_unit`. `also` names more of the main module's globals that a unit looks up."""
        self.root, self.main = root, vars(sys.modules["__main__"])
        self.config = getattr(root, "config", None)
        self.code: dict[str, bytes] = {}
        self.values: dict[str, str] = {}
        self.modules: set[str] = set()
        self.met: dict[int, Any] = {}
        self.named = {key: self.main[key] for key in also if key in self.main}
        self._take("the task", root.function)
        self._digest("the config", [self.config and self.config.kind, *self.named.values()])
        self.held = self.code, self.values
        files = [file for module in sorted(self.modules) for file in files_of(module)]
        key = fingerprint([{key: code.hex() for key, code in self.code.items()}, self.values])[:16]
        typed = os.path.relpath(script) if script else f"{name}.py"
        search_path = list(dict.fromkeys([str(Path(typed).absolute().parent), *own_search_path(), *self._homes()]))
        loader, file = f"{__name__}:load", Path(script or "").name
        self.source = Source(
            loader, [key], search_path, [], file, typed, files, pickled=True, behind=behind_libraries()
        )

    def _homes(self) -> Iterator[str]:
        """The folders that the user's modules came from. A notebook may have changed its directory since."""
        for names in (vars(sys.modules[name]) for name in sorted(self.modules) if name in sys.modules):
            if (file := names.get("__file__")) and not is_library(file):
                yield Script.of(names).home

    def save(self, runs: Path) -> None:
        """Write it where the study's workers look for it."""
        path = file_of(runs, self.source.arguments[0])
        path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            for module in filter(_has_to_travel, list(sys.modules.values())):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
            with replacing(path) as draft, draft.open("wb") as file:
                _Pickler(file).dump((self.root, self.named, self.held))

    def _take(self, name: str, value: Any) -> None:
        """A global, or a variable of an enclosing function."""
        digest = self._digest(name, value)
        if callable(value) or isinstance(value, ModuleType):  # Such an object is code, whatever else it holds.
            self._add_code(name, f"stands_for = {digest!r}\n".encode())
        else:  # Two closures may each have a variable of this name.
            self.values[f"<{name}>"] = fingerprint([self.values.get(f"<{name}>"), digest])

    def _add_code(self, name: str, text: bytes) -> None:
        self.code[f"<{name}>"] = self.code.get(f"<{name}>", b"") + text

    def _digest(self, name: str, value: Any) -> str:
        digest = hashlib.sha256()
        kind = type("Digester", (_Pickler,), {"persistent_id": lambda _, item: self._stable_form(item)})
        pickler = kind(SimpleNamespace(write=digest.update))
        try:
            pickler.dump(value)
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(f"{name} cannot be sent to a worker ({error}): create it inside the function") from error
        return digest.hexdigest()

    def _stable_form(self, value: Any) -> Any:
        """For what pickles to other bytes in each process: something that does not."""
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return value.__name__
        if isinstance(value, FunctionType | type):
            if id(value) not in self.met:
                self.met[id(value)] = value
                self._follow(value)
            return f"{value.__module__}.{value.__qualname__}"
        if isinstance(value, set | frozenset):
            return str(sorted(self._digest("a set", item) for item in value))
        if type(value).__module__.startswith("torch") and hasattr(value, "detach"):
            return f"{value.dtype} {self._digest('a tensor', value.detach().cpu().double().numpy())}"
        return None

    def _follow(self, value: Any) -> None:
        module, name = sys.modules.get(value.__module__), value.__qualname__
        file = value.__code__.co_filename if isinstance(value, FunctionType) else getattr(module, "__file__", None)
        own = value.__module__ == "__main__" or bool(file and not is_library(file))
        if value.__module__ != "__main__" and _attribute(module, name) is value and not _has_to_travel(module):
            self.modules.add(value.__module__)  # A worker imports it, and its file is code like any other.
            return
        if self.main.get(name) is value:
            self.named[name] = value
        if isinstance(value, type):
            self._follow_class(value)
            return
        # A library's wrapper may have taken the function's name, and a dataclass's own methods are generated.
        own = own and not is_library(str(file)) and not (file == "<string>" and "." in name)
        used = dict(zip(value.__code__.co_freevars, _contents(value), strict=True))
        if own:
            self._add_code(name, _text_of(value))
            self.modules.update(_operands(value.__code__, "IMPORT_NAME"))
            names = _operands(value.__code__, "LOAD_GLOBAL", "LOAD_NAME")
            used |= {key: value.__globals__[key] for key in names if key in value.__globals__}
            used |= {
                f"the defaults of {name}": found
                for found in [(value.__defaults__, value.__kwdefaults__, vars(value))]
                if any(found)
            }
        for key, item in used.items():
            self._take(key, item) if own else self._digest(key, item if callable(item) else None)

    def _follow_class(self, kind: type) -> None:
        # The defaults of the study's own config are in each unit's identity.
        in_identity = self.config.hints(kind) if self.config and kind in self.config.kinds else {}
        members = {
            key: item
            for key, item in vars(kind).items()
            if key not in in_identity and (isinstance(item, FunctionType) or not INTERNAL.fullmatch(key))
        }
        fields = getattr(kind, "__dataclass_fields__", {})
        factories = {key: field.default_factory for key, field in fields.items() if callable(field.default_factory)}
        self._digest(kind.__name__, factories)
        state = [kind.__bases__, members, {key: made for key, made in factories.items() if key not in in_identity}]
        self._add_code(kind.__qualname__, f"state = {self._digest(kind.__name__, state)!r}\n".encode())


def file_of(runs: Path, key: str) -> Path:
    return runs / ".definitions" / f"{key}.pickle"


def load(key: str) -> Any:
    recorder = Recorder.current
    assert recorder
    root, named, (code, values) = pickle.loads(file_of(recorder.runs, key).read_bytes())
    vars(sys.modules["__main__"]).update(named)  # For whatever looks them up by name, as pickle and `_target_` do.
    for name, text in code.items():
        recorder.add_code(name, text)
    for name, digest in values.items():
        recorder.add_value(name, digest)
    return root


def _has_to_travel(module: Any) -> bool:
    """Whether it is one of the user's own modules that no worker can import, as a test's may be."""
    file, name = (getattr(module, "__dict__", {}).get(key) for key in ("__file__", "__name__"))
    if not (isinstance(file, str) and Path(file).is_absolute()) or name == "__main__" or is_library(file):
        return False
    if sys.modules.get(str(name)) is not module or not file.endswith(".py"):
        return False
    top = str(name).partition(".")[0]
    spec = next(filter(None, (finder.find_spec(top, None) for finder in sys.meta_path)), None)
    places = [spec.origin or "", *(spec.submodule_search_locations or [])] if spec else []
    return not any(Path(file).is_relative_to(place) for place in places if place)


def _attribute(module: ModuleType | None, name: str) -> Any:
    return functools.reduce(lambda found, part: getattr(found, part, None), name.split("."), module)


def _contents(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # It has no value yet.
            yield None


def _operands(code: CodeType, *operations: str) -> list[str]:
    found = [step.argval for step in dis.get_instructions(code) if step.opname in operations]
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            found += _operands(inner, *operations)
    return found


def _text_of(function: FunctionType) -> bytes:
    try:
        return textwrap.dedent(inspect.getsource(function.__code__)).encode()
    except OSError:  # It was typed at a prompt, which keeps no source.
        return f"bytecode = {_bytecode(function.__code__)!r}\n".encode()


def _bytecode(code: CodeType) -> object:
    return code.co_code, code.co_names, [_bytecode(c) if isinstance(c, CodeType) else repr(c) for c in code.co_consts]
