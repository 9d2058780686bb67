"""Finding values. Where the data decides a result's size, one number is read back."""

from functools import cached_property
from math import prod
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from twinshade.core.arrays import Array, ArrayLike, as_array, compute
from twinshade.core.evaluation import evaluate
from twinshade.core.graph import Node
from twinshade.core.recipes import remembered
from twinshade.functions import (
    comparisons,
    creation,
    gathering,
    joining,
    padding,
    positions,
    scans,
    shaping,
    sorting,
    statistics,
)
from twinshade.functions.promotion import cast, promote
from twinshade.functions.shaping import flat_or_along, moveaxis, ravel, reshape
from twinshade.runtime.choice import current_choice
from twinshade.runtime.housekeeping import tracers
from twinshade.runtime.runtime import Runtime
from twinshade.shared.dtypes import BOOL
from twinshade.shared.errors import ShapeError

__all__ = [
    "argwhere",
    "flatnonzero",
    "intersect1d",
    "isin",
    "nonzero",
    "setdiff1d",
    "union1d",
    "unique",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
]

_FEW = 32  # values; comparing with each of these is quicker than sorting them


class UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array


class Counted:
    """How many elements of a flattened mask hold up to each, and in all."""

    def __init__(self, seen: Array, count: int) -> None:
        self.seen, self.count = seen, count

    @cached_property
    def places(self) -> Array:
        """The indices of those that hold."""
        return remembered(_places, self.count, self.seen)


class _Counts:
    """What is known of living masks, so that `x[mask] = y[mask]` counts once."""

    def __init__(self) -> None:
        self.of: WeakKeyDictionary[Node, tuple[Runtime, Counted]] = WeakKeyDictionary()
        tracers.add(self)

    def forget(self) -> None:
        self.of.clear()


_counts = _Counts()


def count_chosen(mask: ArrayLike) -> Counted:
    """The total is read back."""
    if type(mask) is not Array:
        return Counted(scans.cumsum(mask), int(mask.sum()))
    mask._read()
    runtime = current_choice().runtime()  # a new one, after a device is lost
    if (found := _counts.of.get(mask._node)) is None or found[0] is not runtime:
        seen = remembered(_running_counts, (), mask)
        total = seen[-1] if seen.size else as_array(0, "nonzero")
        evaluate([mask._node, seen._node, total._node])
        found = _counts.of[mask._node] = runtime, Counted(seen, int(total))
    return found[1]


def _running_counts(_: tuple[()], mask: Array) -> Array:
    return scans.cumsum(mask)


def _places(count: int, seen: Array) -> Array:
    return sorting.searchsorted(seen, creation.arange(count), side="right")


def flatnonzero(x: ArrayLike, /) -> Array:
    """The indices of the flattened array's elements that are not zero. Their number is read back.

    >>> np.asarray(ts.flatnonzero([[0, 5], [7, 0]]))
    array([1, 2], dtype=int32)
    """
    return count_chosen(cast(as_array(x, "flatnonzero"), BOOL)).places.copy()


def nonzero(x: ArrayLike, /) -> tuple[Array, ...]:
    """For each axis, the indices of the elements that are not zero. Their number is read back.

    >>> [np.asarray(i).tolist() for i in ts.nonzero([[0, 5], [7, 0]])]
    [[0, 1], [1, 0]]
    """
    x = as_array(x, "nonzero")
    if not x.ndim:
        raise ShapeError("nonzero: an array of shape () has no indices; use atleast_1d first")
    found = flatnonzero(x)
    return (found,) if x.ndim == 1 else positions.unravel_index(found, x.shape)


def argwhere(x: ArrayLike, /) -> Array:
    """A row of indices for each element that is not zero. Their number is read back.

    >>> np.asarray(ts.argwhere([[0, 5], [0, 0]])).tolist()
    [[0, 1]]
    """
    return joining.stack(nonzero(shaping.expand_dims(as_array(x, "argwhere"))), axis=1)[:, 1:]


def _unique(op: str, x: ArrayLike, axis: int | None = None, equal_nan: bool = False) -> UniqueAll:
    given = as_array(x, op)
    x, along = flat_or_along(op, given, axis)
    slices = moveaxis(x, along, 0)
    rows = reshape(slices, (slices.shape[0], prod(slices.shape[1:])))
    order = sorting.lexsort(joining.unstack(rows, axis=1)[::-1]) if rows.size else creation.arange(rows.shape[0])
    ordered = rows[order]
    differs = ordered[1:] != ordered[:-1]
    if equal_nan and x.dtype.kind in "fc":
        differs &= ~(comparisons.isnan(ordered[1:]) & comparisons.isnan(ordered[:-1]))
    is_first = padding.pad(statistics.any(differs, axis=1), (min(order.size, 1), 0), constant_values=True)
    compute(order, is_first)
    starts = flatnonzero(is_first)
    indices, inverse = order[starts], (scans.cumsum(is_first) - 1)[sorting.argsort(order)]
    inverse = reshape(inverse, given.shape) if axis is None else inverse
    return UniqueAll(gathering.take(x, indices, axis=along), indices, inverse, scans.diff(starts, append=order.size))


def unique(
    x: ArrayLike,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
) -> Any:
    """The distinct elements, or slices along an axis, in order, with the other parts of `unique_all` as asked.

    >>> np.asarray(ts.unique([3, 1, 3]))
    array([1, 3], dtype=int32)
    """
    values, *others = _unique("unique", x, axis, equal_nan)
    asked = [part for part, wanted in zip(others, (return_index, return_inverse, return_counts), strict=True) if wanted]
    return (values, *asked) if asked else values


def unique_all(x: ArrayLike, /) -> UniqueAll:
    """The distinct `values` in order, their first `indices`, the `inverse_indices` that rebuild `x`, and `counts`.

    Each NaN is distinct. The number of values is read back.

    >>> [np.asarray(part).tolist() for part in ts.unique_all([3, 1, 3])]
    [[1, 3], [1, 0], [1, 0, 1], [1, 2]]
    """
    return _unique("unique_all", x)


def unique_counts(x: ArrayLike, /) -> UniqueCounts:
    """The `values` and `counts` of `unique_all`.

    >>> np.asarray(ts.unique_counts([3, 1, 3]).counts)
    array([1, 2], dtype=int32)
    """
    found = _unique("unique_counts", x)
    return UniqueCounts(found.values, found.counts)


def unique_inverse(x: ArrayLike, /) -> UniqueInverse:
    """The `values` and `inverse_indices` of `unique_all`.

    >>> np.asarray(ts.unique_inverse([3, 1, 3]).inverse_indices)
    array([1, 0, 1], dtype=int32)
    """
    found = _unique("unique_inverse", x)
    return UniqueInverse(found.values, found.inverse_indices)


def unique_values(x: ArrayLike, /) -> Array:
    """The `values` of `unique_all`.

    >>> np.asarray(ts.unique_values([3, 1, 3]))
    array([1, 3], dtype=int32)
    """
    return _unique("unique_values", x).values


def isin(x1: ArrayLike, x2: ArrayLike, /, assume_unique: bool = False, invert: bool = False) -> Array:
    """Whether each element of `x1` is anywhere in `x2`. `assume_unique` has no effect.

    >>> np.asarray(ts.isin([1, 2, 3], [3, 1])).tolist()
    [True, False, True]
    """
    x, members = promote("isin", x1, x2)
    if members.size <= _FEW or x.dtype.kind == "c":
        found = statistics.any(shaping.expand_dims(x, -1) == ravel(members), axis=-1)
    else:
        ordered = sorting.sort(members, axis=None)
        found = gathering.take(ordered, sorting.searchsorted(ordered, x)) == x
    return ~found if invert else found


def union1d(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The distinct values that are in either array, in order.

    >>> ts.union1d([3, 1], [1, 2]).tolist()
    [1, 2, 3]
    """
    return unique(joining.concat(promote("union1d", x1, x2), axis=None))


def intersect1d(x1: ArrayLike, x2: ArrayLike, /, assume_unique: bool = False) -> Array:
    """The distinct values that are in both arrays, in order. `assume_unique` has no effect, and no indices are given.

    >>> ts.intersect1d([3, 1], [1, 2]).tolist()
    [1]
    """
    x, members = promote("intersect1d", x1, x2)
    return unique(x[isin(x, members)])


def setdiff1d(x1: ArrayLike, x2: ArrayLike, /, assume_unique: bool = False) -> Array:
    """The distinct values of `x1` that are not in `x2`: sorted, or with `assume_unique` in the order of `x1`.

    >>> ts.setdiff1d([3, 1], [1, 2]).tolist()
    [3]
    """
    x = as_array(x1, "setdiff1d")
    left = x[isin(x, x2, invert=True)]
    return left if assume_unique else unique(left)
