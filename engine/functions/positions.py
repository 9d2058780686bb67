"""Making and converting indices."""

from collections.abc import Sequence
from math import prod
from typing import Any

from twinshade import functions as xp  # for the families that build on this one
from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.functions import bounding, creation, joining
from twinshade.functions.gathering import as_indices, host_indices, locate
from twinshade.shared import shapes
from twinshade.shared.dtypes import BOOL, INT32
from twinshade.shared.errors import ArgumentError, ShapeError
from twinshade.shared.shapes import Shape

__all__ = ["indices", "ix_", "ravel_multi_index", "unravel_index"]


def indices(dimensions: Any, dtype: Any = INT32, sparse: bool = False) -> Array | tuple[Array, ...]:
    """The coordinates of every place in a shape, stacked, or with `sparse` apart and left to broadcast.

    >>> ts.indices((1, 2)).tolist()
    [[[0, 0]], [[0, 1]]]
    """
    lines = [creation.arange(n, dtype=dtype) for n in shapes.as_shape("indices", dimensions)]
    grids = creation.meshgrid(*lines, indexing="ij", sparse=sparse)
    if sparse:
        return grids
    return joining.stack(grids) if grids else creation.zeros(0, dtype)


def ix_(*vectors: ArrayLike) -> tuple[Array, ...]:
    """The key that selects every combination of these indices. A mask is read back, as by `nonzero`.

    The results are `Array`s, so an index out of range does not raise.

    >>> ts.arange(9).reshape(3, 3)[ts.ix_([0, 2], [1, 2])].tolist()
    [[1, 2], [7, 8]]
    """
    lines = [as_array(host_indices("ix_", vector), "ix_") for vector in vectors]
    if any(line.ndim != 1 for line in lines):
        raise ShapeError(f"ix_: the indices have shapes {[line.shape for line in lines]}; give a vector for each axis")
    lines = [xp.flatnonzero(line) if line.dtype is BOOL else line for line in lines]
    return creation.meshgrid(*lines, indexing="ij", sparse=True)


def _numbers(op: str, coordinates: Sequence[ArrayLike], sizes: Shape) -> Array:
    """Row-major numbers. Unlike an index in square brackets, a negative coordinate does not count from the end."""
    inside = []
    for given, n in zip(coordinates, sizes, strict=True):
        known = host_indices(op, given)
        if type(known) is not Array and (wrong := known[(known < 0) | (known >= n)]).size:
            raise ArgumentError(f"{op}: {wrong[0]} is out of range for a size of {n}; give 0 or more, and below that")
        inside.append(bounding.maximum(as_indices(op, known), 0))
    return locate(op, inside, sizes, "clamp")


def unravel_index(indices: ArrayLike, shape: Any) -> tuple[Array, ...]:
    """The coordinates of row-major numbers, such as `argmax` gives. On the device, they are clamped into range.

    There is no `order`.

    >>> [int(i) for i in ts.unravel_index(5, (2, 3))]
    [1, 2]
    """
    op = "unravel_index"
    sizes = shapes.as_shape(op, shape)
    numbers = _numbers(op, [indices], (prod(sizes),))
    return tuple(numbers // stride % n for n, stride in zip(sizes, shapes.strides(sizes), strict=True))


def ravel_multi_index(multi_index: Sequence[ArrayLike], dims: Any) -> Array:
    """The row-major numbers of coordinates, given for each axis. On the device, those are clamped into range.

    There is no `mode` and no `order`.

    >>> ts.ravel_multi_index(([0, 1], [2, 0]), (2, 3)).tolist()
    [2, 3]
    """
    op = "ravel_multi_index"
    sizes = shapes.as_shape(op, dims)
    if len(multi_index) != len(sizes):
        raise ShapeError(f"{op}: {len(multi_index)} coordinates do not fit shape {sizes}; give one for each axis")
    return _numbers(op, multi_index, sizes)
