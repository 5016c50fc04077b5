"""The content of texts, arrays, tables and tensors, whatever their place and layout in memory."""

import hashlib
import sys
from typing import Any


def content_of(value: Any) -> Any:
    """What stands for a value in its hash, or None if its pickle does.

    A pickle tells one text that is used twice from two equal ones, and an array from its copy in another order.
    """
    kind = type(value)
    if kind is str:
        return f"text {value}"
    if kind is bytes:
        return f"bytes {hashlib.sha256(value).hexdigest()}"
    if kind is tuple:
        return ["tuple", *value]
    if kind in (int, float, bool, list, dict):
        return None
    # Only a library that is loaded can have made the value.
    numpy, pandas, torch = map(sys.modules.get, ("numpy", "pandas", "torch"))
    if numpy and kind is numpy.ndarray:
        return _of_array(value, numpy)
    if numpy and isinstance(value, numpy.dtype):
        return repr(value)
    if pandas and kind is pandas.DataFrame:
        return ["table", value.columns, value.index, value.attrs, *(_of_column(c, pandas) for _, c in value.items())]
    if pandas and kind is pandas.Series:
        return ["series", value.name, value.index, value.attrs, _of_column(value, pandas)]
    if pandas and isinstance(value, pandas.Index):
        return ["index", list(value.names), getattr(value, "freqstr", None), _of_column(value, pandas)]
    if torch and isinstance(value, torch.Tensor):
        return _of_tensor(value, torch)
    return None


def _of_array(array: Any, numpy: Any) -> list[Any]:
    if array.dtype.hasobject or array.dtype.names or array.dtype.kind == "T":  # Their bytes are addresses, or padded.
        return ["array", array.dtype, array.shape, array.tolist()]
    in_order = numpy.ascontiguousarray(array).reshape(-1)
    return ["array", array.dtype, array.shape, hashlib.sha256(in_order.view("uint8")).hexdigest()]


def _of_column(column: Any, pandas: Any) -> list[Any]:
    if isinstance(column.dtype, pandas.CategoricalDtype):
        return ["categories", column.dtype.categories, column.dtype.ordered, column.array.codes]
    if isinstance(column.dtype, pandas.api.extensions.ExtensionDtype):
        return [str(column.dtype), column.tolist()]
    return [str(column.dtype), column.to_numpy()]


def _of_tensor(tensor: Any, torch: Any) -> list[Any]:
    about = [type(tensor), str(tensor.dtype), str(tensor.layout), tensor.device.type, tensor.requires_grad]
    values = tensor.detach().cpu()
    if values.layout is not torch.strided:
        entries = values.to_sparse_coo().coalesce()
        return [*about, list(values.shape), entries.indices(), entries.values()]
    if values.is_quantized:
        values = values.dequantize()
    in_order = values.resolve_conj().resolve_neg().reshape(-1).clone(memory_format=torch.contiguous_format)
    return [*about, list(values.shape), in_order.view(torch.uint8).numpy()]
