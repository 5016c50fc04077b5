"""Reads `vecnormalize.pkl` without importing or calling anything that it names."""

import io
import pickle
from typing import Any

import numpy as np


class _Inert:
    """Stands in for every class and function in the pickle, and only keeps what it is given."""

    def __new__(cls, *arguments: Any) -> "_Inert":
        return super().__new__(cls)

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return _Inert


def mean_and_variance(content: bytes) -> tuple[np.ndarray, np.ndarray]:
    statistics = _InertUnpickler(io.BytesIO(content)).load().state["obs_rms"].state
    return _array(statistics["mean"]), _array(statistics["var"])


def _array(pickled: _Inert) -> np.ndarray:
    _, shape, dtype, _, data = pickled.state
    return np.frombuffer(data, dtype.state[1] + dtype.arguments[0]).reshape(shape)
