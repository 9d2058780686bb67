"""Ops that make a tensor from a few numbers."""

from math import ceil

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.onnx.lowering import Ints, Number, Tensor, lowers, namespace
from twinshade.importers.onnx.ops.movement import along, expand
from twinshade.importers.onnx.tensors import DTYPES
from twinshade.importers.values import Value, is_too_wide, known
from twinshade.shared.dtypes import HostArray
from twinshade.shared.shapes import ceil_div, normal_axis


@lowers("ConstantOfShape")
def constant_of_shape(shape: Ints, *, value: HostArray | None = None) -> Tensor:
    return expand(np.zeros((), np.float32) if value is None else value.reshape(()), shape)


@lowers("Range")
def arange(start: Value, limit: Number, delta: Number, *, stash_type: int = 1) -> Tensor:
    first, dtype = known(start).item(), start.dtype
    count = max(ceil((limit - first) / delta) if dtype.kind == "f" else ceil_div(limit - first, delta), 0)
    ends = np.array([first, first + max(count - 1, 0) * delta])
    xp = namespace(ends, shape=[count])
    return xp.astype(first + xp.arange(count) * delta, ends.dtype if is_too_wide(ends) else dtype)


@lowers("EyeLike")
def eye_like(x: Value, *, dtype: int = 0, k: int = 0) -> Array:
    rows, columns = x.shape
    return ts.eye(rows, columns, k=k, dtype=DTYPES.get(dtype, x.dtype))


@lowers("OneHot")
def one_hot(indices: Array, depth: Number, values: Array, *, axis: int = -1) -> Array:
    axis, depth = normal_axis("OneHot", axis, indices.ndim + 1), int(depth)
    indices = ts.expand_dims(ts.astype(indices, np.int32), axis=axis)
    chosen = ts.where(indices < 0, indices + depth, indices) == along(ts.arange(depth), axis, indices.ndim)
    return ts.where(chosen, values[1], values[0])
