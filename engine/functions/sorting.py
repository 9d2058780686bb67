"""Sorting, and what follows from it. Every sort is stable, and NaN counts as greater than any number."""

from collections.abc import Sequence
from typing import NamedTuple

from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.ops import apply
from twinshade.functions import complexes, creation, gathering, padding
from twinshade.functions.gathering import check_index, gather
from twinshade.functions.promotion import promote
from twinshade.functions.shaping import flat_or_along, moveaxis, stretch
from twinshade.functions.slicing import slice_axis
from twinshade.shared import shapes
from twinshade.shared.dtypes import is_wide
from twinshade.shared.errors import ArgumentError, ShapeError
from twinshade.shared.ops import sorting as ops
from twinshade.shared.sizes import varies

__all__ = ["argpartition", "argsort", "lexsort", "partition", "searchsorted", "sort", "top_k"]

_MOST_PICKED = 128  # the greatest `k` for which `top_k` picks within blocks before it sorts what is left
_KINDS = ("stable", "quicksort", "mergesort", "heapsort")


class TopK(NamedTuple):
    values: Array
    indices: Array


def _planes(key: Array) -> list[Array]:
    """Keys of 32 bits that order as this one does, the least significant first."""
    if key.dtype.kind == "c":
        return _planes(complexes.imag(key)) + _planes(complexes.real(key))
    return [apply(ops.key_word, key, is_high) for is_high in (False, True)] if is_wide(key.dtype) else [key]


def _order(keys: Sequence[Array], axis: int, descending: bool = False) -> Array:
    """The indices that sort by the last of `keys`, with ties left to the one before, and so on."""
    planes = [plane for key in keys for plane in _planes(key)]
    order = None
    for plane in planes:
        ordered = plane if order is None else gather("sort", plane, order, axis)
        moves = moveaxis(apply(ops.argsort, moveaxis(ordered, axis, -1), descending), -1, axis)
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
    if not given or any(key.shape != given[0].shape for key in given):
        raise ShapeError(f"lexsort: needs one or more keys of one shape, not shapes {[key.shape for key in given]}")
    return _order(given, shapes.normal_axis("lexsort", axis, given[0].ndim))


def top_k(x: ArrayLike, k: int, /, axis: int = -1, *, largest: bool = True) -> TopK:
    """The `values` and `indices` of the `k` largest or smallest elements along an axis, in order, first ties first.

    >>> np.asarray(ts.top_k([1, 9, 5, 9], 3).indices)
    array([1, 3, 2], dtype=int32)
    """
    k = shapes.integer("top_k", "k", k, least=0)
    x, axis = flat_or_along("top_k", x, axis)
    if k > x.shape[axis]:
        raise ArgumentError(f"top_k: k is {k}, but axis {axis} of shape {x.shape} allows at most {x.shape[axis]}")
    if len(_planes(x)) == 1 and _is_narrowed(x.shape[axis], k):
        keys = apply(ops.keys_of, moveaxis(x, axis, -1))
        best = moveaxis(_least(~keys if largest else keys, k), -1, axis)
    else:
        best = slice_axis(_order([x], axis, bool(largest)), axis, 0, k)
    return TopK(gather("top_k", x, best, axis), best)


def _block(k: int) -> int:
    return max(shapes.power_of_two(8 * k), 512)


def _is_narrowed(n: int, k: int) -> bool:
    return not varies((n, k)) and 0 < k <= _MOST_PICKED and n > 2 * _block(k)


def _least(keys: Array, k: int) -> Array:
    """The places of the first `k` in order along the last axis. They are among the first `k` of its blocks."""
    *outer, n = keys.shape
    if not _is_narrowed(n, k):
        return apply(ops.argsort, keys, False)[..., :k]
    count = shapes.ceil_div(n, block := _block(k))
    keys = padding.pad(keys, [*[(0, 0)] * len(outer), (0, count * block - n)], constant_values=2**31 - 1)
    within = _least(keys.reshape(*outer, count, block), k) + creation.arange(count)[:, None] * block
    places = within.reshape(*outer, count * k)
    return gather("top_k", places, _least(gather("top_k", keys, places, len(outer)), k), len(outer))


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
        ordered = gathering.take_along_axis(ordered, sorter)
    stretch(op, ordered, (*values.shape[:-1], ordered.shape[-1]))
    return apply(ops.searchsorted, ordered, values, shapes.option(op, "side", side, ("left", "right")))
