"""Making and converting indices, and leaving out or adding places."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.arrays import Array, ArrayLike, as_array
from twinshade.functions.gathering import host_indices, locate
from twinshade.functions.scattering import as_values
from twinshade.functions.shaping import flat_or_along, stretch, with_rank
from twinshade.shared import shapes
from twinshade.shared.dtypes import BOOL, INT32
from twinshade.shared.errors import IndexingError, ShapeError
from twinshade.shared.ops.views import along

__all__ = ["delete", "indices", "insert", "ix_", "ravel_multi_index", "unravel_index"]


def indices(dimensions: Any, dtype: Any = INT32, sparse: bool = False) -> Array | tuple[Array, ...]:
    """The coordinates of every place in a shape, stacked, or with `sparse` apart and left to broadcast.

    >>> ts.indices((1, 2)).tolist()
    [[[0, 0]], [[0, 1]]]
    """
    lines = [ts.arange(n, dtype=dtype) for n in shapes.as_shape("indices", dimensions)]
    grids = ts.meshgrid(*lines, indexing="ij", sparse=sparse)
    if sparse:
        return grids
    return ts.stack(grids) if grids else ts.zeros(0, dtype)


def ix_(*vectors: ArrayLike) -> tuple[Array, ...]:
    """The key that selects every combination of these indices. A mask is read back, as by `nonzero`.

    The results are `Array`s, so an index out of range does not raise.

    >>> ts.arange(9).reshape(3, 3)[ts.ix_([0, 2], [1, 2])].tolist()
    [[1, 2], [7, 8]]
    """
    lines = [as_array(host_indices("ix_", vector), "ix_") for vector in vectors]
    if any(line.ndim != 1 for line in lines):
        raise ShapeError(f"ix_: the indices have shapes {[line.shape for line in lines]}; give a vector for each axis")
    lines = [ts.flatnonzero(line) if line.dtype is BOOL else line for line in lines]
    return ts.meshgrid(*lines, indexing="ij", sparse=True)


def delete(x: ArrayLike, obj: Any, axis: int | None = None) -> Array:
    """The array without some slices along an axis, or flattened without some elements. `obj` is read on the host.

    >>> ts.delete([5, 6, 7, 8], [0, -2]).tolist()
    [6, 8]
    """
    op = "delete"
    x = as_array(x, op)
    n = x.size if axis is None else x.shape[shapes.normal_axis(op, axis, x.ndim)]
    unwanted = obj if isinstance(obj, slice) else np.asarray(host_indices(op, obj))
    try:
        kept = np.delete(np.arange(n), unwanted)
    except (IndexError, TypeError, ValueError) as error:
        raise IndexingError(f"{op}: {error}; give a slice, integers within {n} places, or a mask of {n}") from None
    return ts.take(x, kept, axis=axis)


def insert(x: ArrayLike, obj: Any, values: ArrayLike, axis: int | None = None) -> Array:
    """The array with `values` before some places along an axis, or in the flattened array. `obj` is read on the host.

    >>> ts.insert([5, 6, 7], [0, 2], [1, 2]).tolist()
    [1, 5, 6, 2, 7]
    """
    op = "insert"
    x, axis = flat_or_along(op, x, axis)
    n, values = x.shape[axis], with_rank(as_values(op, values, x), x.ndim)
    places = np.arange(n)[obj] if isinstance(obj, slice) else np.asarray(host_indices(op, obj))
    if not places.ndim:
        values = ts.moveaxis(values, 0, axis)  # so that a vector fills one new row or column
    count = values.shape[axis] if places.size == 1 and values.ndim == x.ndim else places.size
    try:
        order = np.insert(np.arange(n), places, np.arange(n, n + count))
    except (IndexError, TypeError, ValueError) as error:
        raise IndexingError(f"{op}: {error}; give a slice, or integers from {-n} to {n}") from None
    return ts.take(ts.concat([x, stretch(op, values, along(x.shape, axis, count))], axis), order, axis=axis)


def unravel_index(indices: ArrayLike, shape: Any) -> tuple[Array, ...]:
    """The coordinates of row-major numbers, such as `argmax` gives. On the device, they are clamped into range.

    >>> [int(i) for i in ts.unravel_index(5, (2, 3))]
    [1, 2]
    """
    op = "unravel_index"
    sizes = shapes.as_shape(op, shape)
    numbers = locate(op, [indices], (prod(sizes),), "clamp")
    return tuple(numbers // stride % n for n, stride in zip(sizes, shapes.strides(sizes), strict=True))


def ravel_multi_index(multi_index: Sequence[ArrayLike], dims: Any) -> Array:
    """The row-major numbers of coordinates, given for each axis. They count and are checked as in square brackets.

    >>> ts.ravel_multi_index(([0, 1], [2, 0]), (2, 3)).tolist()
    [2, 3]
    """
    op = "ravel_multi_index"
    sizes = shapes.as_shape(op, dims)
    if len(multi_index) != len(sizes):
        raise ShapeError(f"{op}: {len(multi_index)} coordinates do not fit shape {sizes}; give one for each axis")
    return locate(op, multi_index, sizes, "clamp")
