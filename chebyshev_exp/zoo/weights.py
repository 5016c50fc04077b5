"""The tensors of a checkpoint's `policy.pth`, without the seconds that importing torch takes."""

import io
import zipfile

import numpy as np

from chebyshev_exp.zoo.inert import unpickle
from replab.packaged import require


def tensors(checkpoint: bytes) -> dict[str, np.ndarray]:
    archive = zipfile.ZipFile(io.BytesIO(zipfile.ZipFile(io.BytesIO(checkpoint)).read("policy.pth")))
    found = {}
    for name, tensor in unpickle(archive.read("archive/data.pkl")).items():
        (_, storage, key, *_), offset, shape, strides, *_ = tensor.arguments
        require(storage.__name__ == "FloatStorage", f"algo.weights: {name} is not float32")
        data = archive.read(f"archive/data/{key}")
        found[name] = np.ndarray(shape, "<f4", data, 4 * offset, [4 * stride for stride in strides])
    return found
