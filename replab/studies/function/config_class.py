"""A function's config dataclass: its default values, and the instance that some values stand for."""

import copy
import dataclasses
import inspect
import re
import sys
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from pathlib import PurePath
from typing import Any, Literal

from replab.launchers.model.config import Config

#: OmegaConf's word for a value that has to be given.
REQUIRED = "???"


class ConfigClass:
    def __init__(self, kind: type) -> None:
        self.kind = kind
        self._hints: dict[type, dict[str, Any]] = {}

    @property
    def defaults(self) -> Config:
        return self.values(Nested(self.kind, {}))

    @property
    def kinds(self) -> set[type]:
        """The dataclass, and those that are the defaults of its fields."""
        self.values(Nested(self.kind, {}))
        return set(self._hints)

    def hints(self, kind: type) -> dict[str, Any]:
        """The type of each field that the constructor takes."""
        if kind not in self._hints:  # They travel with a notebook's study, whose names a worker could not look up.
            taken = inspect.signature(kind).parameters
            self._hints[kind] = {name: _hint(kind, name) for name in _fields(kind) if name in taken}
        return self._hints[kind]

    def default(self, kind: type, name: str, given: Config) -> Any:
        """A field's default. For a dataclass it is a `Nested`, since its `__post_init__` must not be applied twice."""
        field = _fields(kind)[name]
        holder = field.default if hasattr(field.default, "is_required") else field  # That is pydantic's `Field`.
        factory, value = holder.default_factory, holder.default
        if name in given:
            factory, value = None, given[name]
        elif value is dataclasses.MISSING or (holder is not field and holder.is_required()):
            hint = self.hints(kind)[name]
            factory, value = factory if callable(factory) else hint if _is_config(hint) else None, REQUIRED
        if _is_config(factory):
            return Nested(factory, {})
        value = factory() if callable(factory) else value
        return self._nested(value, factory) if _is_config(type(value)) else value

    def _nested(self, made: Any, factory: Any) -> "Nested":
        kind, arguments = type(made), Config()
        if callable(factory):  # Such as `lambda: Layer(width=16)`: see what it hands to the constructor.
            construct, names = kind.__init__, self.hints(kind)  # `hints` has to see the real constructor.

            def noting(instance: Any, *listed: Any, **named: Any) -> None:
                arguments.update(zip(names, listed, strict=False), **named)
                construct(instance, *listed, **named)

            kind.__init__ = noting
            try:
                factory()
            finally:
                kind.__init__ = construct
        try:
            rebuilt = kind(**arguments)
        except (TypeError, ValueError):
            rebuilt = None
        fields = {name: getattr(made, name) for name in self.hints(kind) if hasattr(made, name)}
        others = {name: v for name, v in fields.items() if not rebuilt or written(v) != written(getattr(rebuilt, name))}
        return Nested(kind, arguments | others, made)

    def values(self, default: Any) -> Any:
        """A default as the config writes it."""
        if not isinstance(default, Nested):
            return written(default)
        kind = default.kind
        return {name: self.values(self.default(kind, name, default.arguments)) for name in self.hints(kind)}

    def build(self, values: Config, nested: "Nested | None" = None) -> Any:
        """One call of the constructor. What is still at its default arrives as that very default."""
        kind, given = (nested.kind, nested.arguments) if nested else (self.kind, {})
        arguments = {}
        for name, hint in self.hints(kind).items():
            default, value = self.default(kind, name, given), values.get(name, {})
            if isinstance(default, Nested) and isinstance(value, dict):
                as_made = default.made is not None and (not value or _same(value, self.values(default)))
                arguments[name] = default.made if as_made else self.build(value, default)
                continue
            try:
                arguments[name] = self._typed(value, hint, default) if name in values else default
            except (TypeError, ValueError) as fault:
                raise ValueError(f"{name}={value}: {fault}") from fault
        return kind(**arguments)

    def _typed(self, value: Any, hint: Any, default: Any) -> Any:
        """A value of the config as the type that its field has. Each unchanged part of it is the default's own."""
        # OmegaConf has made a float of the default in `rate: float = 1`.
        is_whole_float = hint in (float, float | None) and type(default) is int and value == default
        if is_whole_float or _same(value, written(default)):
            return default
        origin, inner = typing.get_origin(hint) or hint, typing.get_args(hint)
        if isinstance(value, tuple | set | frozenset):  # It was given in Python, which would convert it to no list.
            typed = self._typed(list(value), hint, default)
            return type(value)(typed) if isinstance(typed, list) else typed
        if origin in (Any, object, Sequence):
            origin = _type_by_default(default, value)
        if hasattr(default, "__array__") and isinstance(value, list):
            return _array_like(default, value)
        if origin in (type, Callable) and value is not None:
            raise ValueError("an override cannot name an object. Make it text, and look that up")
        if origin is Literal:
            fitting = [choice for choice in inner if value == written(choice) or str(value) == str(choice)]
            if not fitting:
                raise ValueError(f"choose from {', '.join(str(written(choice)) for choice in inner)}")
            return fitting[0]
        if origin in (typing.Union, types.UnionType):
            return self._one_of(value, inner, default)
        if not isinstance(origin, type) or value is None:
            return value
        if isinstance(value, dict) and _is_config(origin):
            nested = self._nested(default, None) if isinstance(default, origin) else Nested(origin, {})
            if unknown := [key for key in value if key not in self.hints(nested.kind)]:
                raise ValueError(f"{unknown[0]} is not a config key")
            return self.build(value, nested)
        if isinstance(value, dict) and issubclass(origin, Mapping):
            return self._mapping(value, inner, default)
        if isinstance(value, list) and issubclass(origin, typing.Collection) and origin is not str:
            return self._collection(value, origin, inner, default)
        if issubclass(origin, Enum) and not isinstance(value, origin):
            return origin[value] if value in origin.__members__ else origin(value)
        is_convertible = issubclass(origin, PurePath) or (origin is float and type(value) in (int, str))
        if is_convertible or (origin is int and isinstance(value, str)):
            return origin(value)
        if issubclass(origin, tuple | set | frozenset | list | dict) or _is_config(origin):
            wanted = "keys and values" if issubclass(origin, dict) or _is_config(origin) else "a list"
            raise ValueError(f"expected {wanted}")
        return value

    def _mapping(self, value: dict[Any, Any], hints: tuple[Any, ...], default: Any) -> Any:
        """It is of the default's class, such as `OrderedDict`."""
        key_hint, item_hint, *_ = *hints, Any, Any
        before = default if isinstance(default, Mapping) else {}
        own_keys = {_written_key(key): key for key in before}
        made = copy.copy(default) if isinstance(default, dict) else {}
        made.clear()
        for text, item in value.items():
            key = own_keys[text] if text in own_keys else self._typed(text, key_hint, None)
            made[key] = self._typed(item, item_hint, before.get(key))
        return made

    def _collection(self, value: list[Any], origin: type, hints: tuple[Any, ...], default: Any) -> Any:
        fixed = origin is tuple and len(hints) > 1 and ... not in hints
        if fixed and len(hints) != len(value):
            raise ValueError(f"expected {len(hints)} values")
        # With another length, nothing says which item stands for which of the default's.
        before = default if isinstance(default, list | tuple) and len(default) == len(value) else [None] * len(value)
        items = [
            self._typed(item, hints[at if fixed else 0] if hints else Any, before[at]) for at, item in enumerate(value)
        ]
        return getattr(origin, "_make", origin)(items) if issubclass(origin, tuple | set | frozenset) else items

    def _one_of(self, value: Any, hints: tuple[Any, ...], default: Any) -> Any:
        is_member = any(isinstance(value, str) and value in getattr(hint, "__members__", ()) for hint in hints)
        if type(value) in hints and not (is_member or isinstance(value, dict | list)):
            return value
        faults = []
        # Several types may fit, so the value's own and the default's come first.
        for hint in sorted(hints, key=lambda hint: hint not in (type(value), type(default))):
            try:
                if hint not in (int, str, bool, types.NoneType):
                    return self._typed(value, hint, default)
            except (TypeError, ValueError) as fault:
                faults.append(fault)
        if faults:
            raise faults[0]
        return value


@dataclasses.dataclass(frozen=True)
class Nested:
    """A default that is a dataclass: its class, its constructor's arguments, and the instance if there is one."""

    kind: type
    arguments: Config
    made: Any = None


def written(value: Any) -> Any:
    """A value as a config can hold it. An object that no override could write, such as a function, is just named."""
    if _is_config(type(value)):
        return {field.name: written(getattr(value, field.name)) for field in dataclasses.fields(value) if field.init}
    if isinstance(value, Mapping):
        return {_written_key(key): written(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(written, value), key=repr)
    if isinstance(value, list | tuple | range):
        return list(map(written, value))
    if isinstance(value, Enum):
        return value.name
    if hasattr(value, "tolist") and not isinstance(value, type):
        return value.tolist()
    if value is None or isinstance(value, int | float | str | bytes):
        return value
    return getattr(value, "__qualname__", None) or re.sub(r" at 0x\w+", "", str(value))


def _written_key(key: Any) -> Any:
    return repr(key) if isinstance(key, tuple) else written(key)


def _fields(kind: Any) -> dict[str, Any]:
    """Unlike `dataclasses.fields`, with those that are an `InitVar`."""
    return kind.__dataclass_fields__


def _hint(kind: type, name: str) -> Any:
    owner = next(base for base in kind.__mro__ if name in inspect.get_annotations(base))
    alone = type(
        owner.__name__, (), {"__annotations__": {name: _fields(kind)[name].type}, "__module__": owner.__module__}
    )
    try:
        hint = typing.get_type_hints(alone, localns=dict(vars(owner)) | vars(sys.modules[owner.__module__]))[name]
    except NameError:  # Its type is imported for type checkers alone.
        return Any
    return hint.type if isinstance(hint, dataclasses.InitVar) else hint


def _is_config(kind: Any) -> bool:
    return isinstance(kind, type) and dataclasses.is_dataclass(kind)


def _type_by_default(default: Any, value: Any) -> type:
    """For a field that names no type: the default's, if the config would write that as it does this value."""
    is_special = isinstance(default, tuple | Enum | PurePath) or _is_config(type(default))
    return type(default) if is_special and type(written(default)) is type(value) else type(value)


def _same(value: Any, default: Any) -> bool:
    """The order of a dict's keys counts, and 1 is not 1.0."""
    return repr(value) == repr(default)


def _array_like(default: Any, value: list[Any]) -> Any:
    """It keeps the default's precision and device. A default of whole numbers must not round the value."""
    dtype = default.dtype if "float" in str(getattr(default, "dtype", None)) else None
    if hasattr(default, "new_tensor"):
        return sys.modules["torch"].tensor(value, dtype=dtype, device=default.device)
    return sys.modules["numpy"].array(value, dtype=dtype)
