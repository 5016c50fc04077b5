"""Reads a pickle without importing or calling anything that it names."""

import io
import pickle
from typing import Any


class Inert(dict):
    """Stands in for every class and function in the pickle, and only keeps what it is given."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return type(name, (Inert,), {})

    def persistent_load(self, reference: Any) -> Any:
        return reference


def unpickle(content: bytes) -> Inert:
    return _Unpickler(io.BytesIO(content)).load()
