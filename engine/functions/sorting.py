"""Sorting, and what follows from it. Every sort is stable, and NaN counts as greater than any number."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import twinshade as ts
from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.ops import apply
from twinshade.functions.gathering import check_index, gather
from twinshade.functions.promotion import promote
from twinshade.functions.shaping import flat_or_along, moveaxis, reshape, stretch
from twinshade.functions.slicing import slice_axis
from twinshade.shared import shapes
from twinshade.shared.dtypes import INT32
from twinshade.shared.errors import ArgumentError, ShapeError
from twinshade.shared.ops import sorting as ops

__all__ = ["argpartition", "argsort", "lexsort", "partition", "searchsorted", "sort", "top_k"]

_LONG = 2**15  # elements; from here on, a merge's shorter searches are worth a launch for its landmarks
_KINDS = ("stable", "quicksort", "mergesort", "heapsort")


class TopK(NamedTuple):
    values: Array
    indices: Array


def sort_integers(keys: Array) -> tuple[Array, Array]:
    """int32 keys sorted along the last axis, and the places that they came from."""
    n = keys.shape[-1]
    rows = reshape(keys, (prod(keys.shape[:-1]), n))
    pairs = apply(ops.order_runs, rows, apply(ops.rank_in_runs, rows))
    for level in range(max(shapes.ceil_div(n, ops.RUN) - 1, 0).bit_length()):
        width = as_array(ops.RUN << level, "sort", INT32)
        landmarks = apply(ops.merge_landmarks, pairs, width) if keys.size >= _LONG and n > 4 * ops.RUN else None
        pairs = apply(ops.merge_runs, pairs, width, landmarks)
    return reshape(slice_axis(pairs, 2, 0, 1), keys.shape), reshape(slice_axis(pairs, 2, 1), keys.shape)


def _order(keys: Sequence[Array], axis: int, descending: bool = False) -> Array:
    """The indices that sort by the last of `keys`, with ties left to the one before, and so on."""
    planes = [plane for key in keys for plane in ((ts.imag(key), ts.real(key)) if key.dtype.kind == "c" else (key,))]
    order = None
    for plane in planes:
        ordered = plane if order is None else gather("sort", plane, order, axis)
        moves = moveaxis(sort_integers(apply(ops.sort_keys, moveaxis(ordered, axis, -1), descending))[1], -1, axis)
        order = moves if order is None else gather("sort", order, moves, axis)
    assert order is not None
    return order


def _sorting(op: str, x: ArrayLike, axis: int | None, kind: str | None, descending: bool) -> tuple[Array, Array, int]:
    x, axis = flat_or_along(op, x, axis)
    shapes.option(op, "kind", kind or "stable", _KINDS)
    return x, _order([x], axis, bool(descending)), axis


def argsort(
    x: ArrayLike, /, axis: int | None = -1, kind: str | None = None, *, descending: bool = False, stable: bool = True
) -> Array:
    """The int32 indices that sort the array along an axis. Ties keep their order, whatever `kind` and `stable` say.

    >>> np.asarray(ts.argsort([3, 1, 3, 2], descending=True))
    array([0, 2, 3, 1], dtype=int32)
    """
    return _sorting("argsort", x, axis, kind, descending)[1]


def sort(
    x: ArrayLike, /, axis: int | None = -1, kind: str | None = None, *, descending: bool = False, stable: bool = True
) -> Array:
    """The array sorted along an axis, or flattened and sorted if that is None. NaN is the greatest value.

    >>> np.asarray(ts.sort([3.0, np.nan, 1.0])).tolist()
    [1.0, 3.0, nan]
    """
    return gather("sort", *_sorting("sort", x, axis, kind, descending))


def _partitioning(op: str, x: ArrayLike, kth: int | Sequence[int], axis: int | None) -> tuple[Array, Array, int]:
    x, order, axis = _sorting(op, x, axis, None, False)
    for k in shapes.integers(op, "kth", kth):
        if x.size:
            check_index(op, k, x.shape[axis])
    return x, order, axis


def argpartition(x: ArrayLike, /, kth: int | Sequence[int], axis: int | None = -1) -> Array:
    """The indices that `partition` takes its elements from.

    >>> ts.argpartition([7, 1, 9, 3], 2)[:2].tolist()
    [1, 3]
    """
    return _partitioning("argpartition", x, kth, axis)[1]


def partition(x: ArrayLike, /, kth: int | Sequence[int], axis: int | None = -1) -> Array:
    """The array with its `kth` element in its sorted place, and none greater before it. It sorts them all.

    >>> ts.partition([7, 1, 9, 3], 2)[2].item()
    7
    """
    return gather("partition", *_partitioning("partition", x, kth, axis))


def lexsort(keys: Sequence[ArrayLike], /, axis: int = -1) -> Array:
    """The indices that sort by the last of several keys, with ties left to the one before, and so on.

    >>> np.asarray(ts.lexsort([[2, 1, 0], [5, 5, 9]]))
    array([1, 0, 2], dtype=int32)
    """
    given = [as_array(key, "lexsort") for key in keys]
    if len({key.shape for key in given}) != 1:
        raise ShapeError(f"lexsort: needs one or more keys of one shape, not shapes {[key.shape for key in given]}")
    return _order(given, shapes.normal_axis("lexsort", axis, given[0].ndim))


def top_k(x: ArrayLike, k: int, /, axis: int = -1, *, largest: bool = True) -> TopK:
    """The `values` and `indices` of the `k` largest or smallest elements along an axis, in order, first ties first.

    >>> np.asarray(ts.top_k([1, 9, 5, 9], 3).indices)
    array([1, 3, 2], dtype=int32)
    """
    k = shapes.integer("top_k", "k", k, least=0)
    x, order, axis = _sorting("top_k", x, axis, None, largest)
    if k > x.shape[axis]:
        raise ArgumentError(f"top_k: k is {k}, but axis {axis} of shape {x.shape} allows at most {x.shape[axis]}")
    best = slice_axis(order, axis, 0, k)
    return TopK(gather("top_k", x, best, axis), best)


def searchsorted(x1: ArrayLike, x2: ArrayLike, /, side: str = "left", sorter: ArrayLike = None) -> Array:
    """Where each value of `x2` would go in the ascending `x1`, to the `side` of any equal to it.

    Beyond NumPy, `x1` may have leading axes: then each of its rows serves the same row of `x2`.

    >>> np.asarray(ts.searchsorted([1, 3, 3, 7], [3, 8]))
    array([1, 4], dtype=int32)
    """
    op = "searchsorted"
    if type(x2) is int and as_array(x1, op).dtype.itemsize < 4:
        x2 = as_array(x2, op)  # a value need not fit the dtype in which it is looked for
    ordered, values = promote(op, x1, x2)
    if not ordered.ndim or (ordered.ndim > 1 and ordered.ndim != values.ndim):
        raise ShapeError(f"{op}: cannot search shape {ordered.shape} for {values.shape}; give a vector, or equal ranks")
    if sorter is not None:
        ordered = ts.take_along_axis(ordered, sorter)
    stretch(op, ordered, (*values.shape[:-1], ordered.shape[-1]))
    return apply(ops.searchsorted, ordered, values, shapes.option(op, "side", side, ("left", "right")))
