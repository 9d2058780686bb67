"""Making indices, and leaving some out."""

from typing import Any

import numpy as np

import twinshade as ts
from twinshade.arrays import Array, ArrayLike, as_array
from twinshade.functions.gathering import host_indices
from twinshade.shared import shapes
from twinshade.shared.dtypes import BOOL, INT32
from twinshade.shared.errors import IndexingError, ShapeError

__all__ = ["delete", "indices", "ix_"]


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
