"""Ops that make a tensor from a few numbers."""

from math import ceil

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.arithmetic import namespace
from twinshade.importers.onnx.lowering import Count, Number, Sizes, Tensor, lowers
from twinshade.importers.onnx.ops.movement import along, expand
from twinshade.importers.onnx.tensors import DTYPES
from twinshade.importers.values import Value, is_too_wide, size_of
from twinshade.importers.widths import device_dtype, is_exact
from twinshade.shared.dtypes import HostArray
from twinshade.shared.shapes import ceil_div, normal_axis
from twinshade.shared.sizes import is_size, varies


@lowers("ConstantOfShape")
def constant_of_shape(shape: Sizes, *, value: HostArray | None = None) -> Tensor:
    return expand(np.zeros((), np.float32) if value is None else value.reshape(()), shape)


@lowers("Range")
def arange(start: Value, limit: Count, delta: Number, *, stash_type: int = 1) -> Tensor:
    first, dtype = size_of(start), start.dtype
    if varies((first, limit)) and all(is_size(n) or (n == int(n) and abs(n) < 2**31) for n in (first, limit, delta)):
        first, limit, delta = (n if is_size(n) else int(n) for n in (first, limit, delta))
        return ts.arange(first, limit, delta, dtype=device_dtype(dtype))
    first, limit = (int(n) if is_size(n) else n for n in (first, limit))
    count = max(ceil((limit - first) / delta) if dtype.kind == "f" else ceil_div(limit - first, delta), 0)
    ends = np.array([first, first + max(count - 1, 0) * delta])
    xp = namespace(ends, shape=[count])
    if xp is ts and is_exact.get() and dtype.itemsize == 8:
        return first + ts.arange(count, dtype=device_dtype(dtype)) * delta
    return xp.astype(first + xp.arange(count) * delta, ends.dtype if is_too_wide(ends) else dtype)


@lowers("EyeLike")
def eye_like(x: Value, *, dtype: int = 0, k: int = 0) -> Array:
    rows, columns = x.shape
    return ts.eye(rows, columns, k=k, dtype=device_dtype(DTYPES.get(dtype, x.dtype)))


@lowers("OneHot")
def one_hot(indices: Array, depth: Number, values: Array, *, axis: int = -1) -> Array:
    axis, depth = normal_axis("OneHot", axis, indices.ndim + 1), int(depth)
    indices = ts.expand_dims(ts.astype(indices, device_dtype(np.int64)), axis=axis)
    chosen = ts.where(indices < 0, indices + depth, indices) == along(ts.arange(depth), axis, indices.ndim)
    return ts.where(chosen, values[1], values[0])
