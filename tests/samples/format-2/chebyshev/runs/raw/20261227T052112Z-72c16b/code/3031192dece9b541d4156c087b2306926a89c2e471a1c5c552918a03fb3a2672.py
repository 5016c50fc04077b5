"""The normalisation statistics in `vecnormalize.pkl`."""

import numpy as np

from chebyshev_exp.zoo.inert import Inert, unpickle


def mean_and_variance(content: bytes) -> tuple[np.ndarray, np.ndarray]:
    statistics = unpickle(content).state["obs_rms"].state
    return _array(statistics["mean"]), _array(statistics["var"])


def _array(pickled: Inert) -> np.ndarray:
    _, shape, dtype, _, data = pickled.state
    return np.frombuffer(data, dtype.state[1] + dtype.arguments[0]).reshape(shape)
