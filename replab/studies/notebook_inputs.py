"""The inputs of a study that is in no file: the source of its functions, and a hash of each global that they use."""

import ast
import dis
import enum
import functools
import hashlib
import inspect
import pickle
import re
import sys
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle

from replab.launchers.model.config import fingerprint
from replab.launchers.model.errors import InputError
from replab.launchers.provenance.tree import is_library
from replab.studies.notebook_values import content_of

#: What Python, `abc` and `enum` keep in a class for themselves.
INTERNAL = re.compile(r"_\w+_|_abc_impl")


class Pickler(cloudpickle.Pickler):
    """cloudpickle takes a cached function by its name alone, and fails on a cached property."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type(functools.cache(len))) and value.__module__ == "__main__":
            return cached, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, functools.cached_property):
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        return super().reducer_override(value)


def cached(function: FunctionType, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


class Survey:
    """Follows a study's function to all that it uses. Objects that mean the same get the same hash."""

    CODE_NAME, VALUE_NAME = "<code of {}>", "<value of {}>"

    def __init__(self, root: Any, named: Mapping[str, Any]) -> None:
        """`named` are more of the main module's globals that a unit looks up."""
        self.main, self.config = vars(sys.modules["__main__"]), getattr(root, "config", None)
        self.code: dict[str, bytes] = {}
        self.values: dict[str, str] = {}
        #: The modules that a worker has to import, and the main module's globals that it may look up by name.
        self.modules: set[str] = set()
        self.named = dict(named)
        #: By its id, each function and class with its label. Holding it keeps the id from being used again.
        self._met: dict[int, tuple[Any, str]] = {}
        self._namesakes = Counter[str]()
        self._take("the task", root.function)
        self._digest("the config", [self.config and self.config.kind, *named.values()])

    def _take(self, name: str, value: Any) -> None:
        """A global, or a variable of an enclosing function."""
        digest = self._digest(name, value)
        if callable(value) or isinstance(value, ModuleType):  # Such an object is code, whatever else it holds.
            self._add_code(name, f"stands_for = {digest!r}\n".encode())
        else:  # Two closures may each have a variable of this name.
            key = self.VALUE_NAME.format(name)
            self.values[key] = fingerprint([self.values.get(key), digest])

    def _add_code(self, name: str, text: bytes) -> None:
        key = self.CODE_NAME.format(name)
        self.code[key] = self.code.get(key, b"") + text

    def _digest(self, name: str, value: Any) -> str:
        digest = hashlib.sha256()
        kind = type("Digester", (Pickler,), {"persistent_id": lambda _, item: self._stable_form(item)})
        try:
            kind(SimpleNamespace(write=digest.update)).dump(value)
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(f"{name} cannot be sent to a worker ({error}): create it inside the function") from error
        return digest.hexdigest()

    def _stable_form(self, value: Any) -> Any:
        """For what may pickle to other bytes while it means the same: something that does not."""
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return value.__name__
        if isinstance(value, FunctionType | type):
            if id(value) not in self._met:
                self._met[id(value)] = value, f"{self._namesakes[value.__qualname__]}"
                self._namesakes[value.__qualname__] += 1
                self._follow(value)
            return self._label(value)
        if isinstance(value, set | frozenset):
            return str(sorted(self._digest("a set", item) for item in value))
        return self._content(value)

    def _label(self, value: Any) -> str:
        """Lambdas share a name, and so do the closures of one function. The order of meeting tells them apart."""
        return f"{value.__module__}.{value.__qualname__} {self._met[id(value)][1]}"

    def _content(self, value: Any) -> Any:
        if type(value).__module__.startswith("replab.studies.") and hasattr(value, "function"):
            return ["a study", value.function]
        return content_of(value)

    def _text_of(self, function: FunctionType) -> bytes:
        code = function.__code__
        if code.co_name != "<lambda>":
            return source_of(code)
        text = _lambda_source(code)
        return f"{text}\n".encode() if text else _bytecode_of(code)

    def _described(self, kind: type) -> list[Any]:
        """What a class says beyond its members. Its docstring may be a prompt, unless `dataclass` wrote it."""
        text = vars(kind).get("__doc__") or ""
        is_config = self.config and kind in self.config.kinds
        fields = [] if is_config else list(inspect.get_annotations(kind))
        # Some versions of Python pickle an enum's members by their names alone.
        values = [member.value for member in kind] if issubclass(kind, enum.Enum) else []
        return ["" if text.startswith(f"{kind.__name__}(") else text, fields, values]

    def _follow(self, value: Any) -> None:
        module, name = sys.modules.get(value.__module__), value.__qualname__
        file = value.__code__.co_filename if isinstance(value, FunctionType) else getattr(module, "__file__", None)
        own = value.__module__ == "__main__" or bool(file and not is_library(file))
        if value.__module__ != "__main__" and _attribute(module, name) is value and not has_to_travel(module):
            self.modules.add(value.__module__)  # A worker imports it, and its file is code like any other.
            return
        if self.main.get(name) is value:
            self.named[name] = value
        if isinstance(value, type):
            self._follow_class(value)
            return
        used = dict(zip(value.__code__.co_freevars, _contents(value), strict=True))
        # A library's wrapper may have taken the function's name, and a dataclass's own methods are generated.
        if not own or is_library(str(file)) or (file == "<string>" and "." in name):
            for key, item in used.items():
                self._digest(key, item if callable(item) else None)
            return
        self._add_code(name, self._text_of(value))
        self.modules.update(_operands(value.__code__, "IMPORT_NAME"))
        names = _operands(value.__code__, "LOAD_GLOBAL", "LOAD_NAME")
        used |= {key: value.__globals__[key] for key in names if key in value.__globals__}
        if any(defaults := (value.__defaults__, value.__kwdefaults__, vars(value))):
            used[f"the defaults of {name}"] = defaults
        for key, item in used.items():
            self._take(key, item)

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
        own_factories = {key: made for key, made in factories.items() if key not in in_identity}
        state = [kind.__bases__, members, own_factories, *self._described(kind)]
        self._add_code(kind.__qualname__, f"state = {self._digest(kind.__name__, state)!r}\n".encode())


class SurveyByBytes(Survey):
    """Gives the inputs of those stored results that have a hash of each object's pickle, under other names."""

    CODE_NAME = VALUE_NAME = "<{}>"

    def _label(self, value: Any) -> str:
        return "replab.definitions._cached" if value is cached else f"{value.__module__}.{value.__qualname__}"

    def _content(self, value: Any) -> Any:
        if type(value).__module__.startswith("torch") and hasattr(value, "detach"):
            return f"{value.dtype} {self._digest('a tensor', value.detach().cpu().double().numpy())}"
        return None

    def _text_of(self, function: FunctionType) -> bytes:
        return source_of(function.__code__)

    def _described(self, kind: type) -> list[Any]:
        return []


def has_to_travel(module: Any) -> bool:
    """Whether it is one of the user's own modules that no worker can import, as a test's may be."""
    file, name = (getattr(module, "__dict__", {}).get(key) for key in ("__file__", "__name__"))
    if not (isinstance(file, str) and file.endswith(".py")) or name == "__main__" or is_library(file):
        return False
    if sys.modules.get(str(name)) is not module or not Path(file).is_absolute():
        return False
    top = str(name).partition(".")[0]
    spec = next(filter(None, (finder.find_spec(top, None) for finder in sys.meta_path)), None)
    places = [spec.origin or "", *(spec.submodule_search_locations or [])] if spec else []
    return not any(Path(file).is_relative_to(place) for place in places if place)


def source_of(code: CodeType) -> bytes:
    try:
        return textwrap.dedent(inspect.getsource(code)).encode()
    except OSError:  # It was typed at a prompt, which keeps no source.
        return _bytecode_of(code)


def _lambda_source(code: CodeType) -> str | None:
    """The one lambda among those on its line whose body is the smallest that holds all its instructions."""
    try:
        tree = ast.parse("".join(inspect.findsource(code)[0]))
    except (OSError, SyntaxError):
        return None
    spans = [
        ((line, column), (last_line, end))
        for line, last_line, column, end in code.co_positions()
        if line and last_line and column is not None and end
    ]
    holders = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno
        if all(_start(node.body) <= start and end <= _end(node.body) for start, end in spans)
    ]
    return ast.unparse(max(holders, key=_start)) if spans and holders else None


def _start(node: ast.expr) -> tuple[int, int]:
    return node.lineno, node.col_offset


def _end(node: ast.expr) -> tuple[int, int]:
    return node.end_lineno or 0, node.end_col_offset or 0


def _bytecode_of(code: CodeType) -> bytes:
    return f"bytecode = {_instructions(code)!r}\n".encode()


def _instructions(code: CodeType) -> object:
    constants = [_instructions(item) if isinstance(item, CodeType) else repr(item) for item in code.co_consts]
    return code.co_code, code.co_names, constants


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
