"""Reordering and repeating elements."""

from collections.abc import Sequence

import numpy as np

from twinshade import functions as xp  # for the families that build on this one
from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.gradients import gradient
from twinshade.core.host import to_host
from twinshade.core.ops import apply
from twinshade.functions import creation, gathering, sorting
from twinshade.functions.shaping import broadcast_to, expand_dims, flat_or_along, ravel, reshape, swapaxes, with_rank
from twinshade.functions.slicing import read_box, span_of
from twinshade.shared import shapes
from twinshade.shared.dtypes import INT32
from twinshade.shared.errors import ArgumentError, DTypeError, ShapeError
from twinshade.shared.ops import views as ops
from twinshade.shared.ops.views import along
from twinshade.shared.shapes import Axes, Shape

__all__ = ["flip", "fliplr", "flipud", "repeat", "roll", "rot90", "tile"]


def flip(x: ArrayLike, /, axis: Axes = None) -> Array:
    """The array reversed along some axes, or along all.

    >>> np.asarray(ts.flip([1, 2, 3]))
    array([3, 2, 1], dtype=int32)
    """
    x = as_array(x, "flip")
    axes = shapes.normal_axes("flip", axis, x.ndim)
    return read_box(x, [span_of(n, slice(None, None, -1 if place in axes else 1)) for place, n in enumerate(x.shape)])


def fliplr(x: ArrayLike, /) -> Array:
    """The array reversed along its second axis.

    >>> np.asarray(ts.fliplr([[1, 2]]))
    array([[2, 1]], dtype=int32)
    """
    return flip(x, 1)


def flipud(x: ArrayLike, /) -> Array:
    """The array reversed along its first axis.

    >>> np.asarray(ts.flipud([1, 2]))
    array([2, 1], dtype=int32)
    """
    return flip(x, 0)


def rot90(x: ArrayLike, /, k: int = 1, axes: Sequence[int] = (0, 1)) -> Array:
    """The array turned by `k` quarters, from the first of two axes towards the second.

    >>> np.asarray(ts.rot90([[1, 2], [3, 4]])).tolist()
    [[2, 4], [1, 3]]
    """
    x, turns = as_array(x, "rot90"), shapes.integer("rot90", "k", k) % 4
    first, second = shapes.normal_axes("rot90", shapes.integers("rot90", "axes", axes, 2), x.ndim)
    flipped = flip(x, [(), (second,), (first, second), (first,)][turns])
    return swapaxes(flipped, first, second) if turns % 2 else flipped


def roll(x: ArrayLike, /, shift: int | Sequence[int], axis: Axes = None) -> Array:
    """The array shifted along axes, or as if flattened, with what leaves one end entering at the other.

    >>> np.asarray(ts.roll([1, 2, 3], 1))
    array([3, 1, 2], dtype=int32)
    """
    x = as_array(x, "roll")
    if axis is None:
        return reshape(roll(ravel(x), shift, 0), x.shape)
    amounts, axes = shapes.integers("roll", "shift", shift), shapes.integers("roll", "axis", axis)
    (count,) = shapes.broadcast("roll", (len(amounts),), (len(axes),))
    totals = [0] * x.ndim
    for number in range(count):
        place = shapes.normal_axis("roll", axes[number % len(axes)], x.ndim)
        totals[place] = (totals[place] + amounts[number % len(amounts)]) % max(x.shape[place], 1)
    return apply(ops.roll, x, tuple(totals)) if any(totals) else x.copy()


@gradient(ops.roll)
def _roll_gradient(g: Array, y: Array, x: Array, shifts: Shape) -> Array:
    return roll(g, [-shift for shift in shifts], range(x.ndim))


def tile(x: ArrayLike, /, reps: int | Sequence[int]) -> Array:
    """The whole array repeated a number of times along each axis.

    >>> np.asarray(ts.tile([1, 2], 2))
    array([1, 2, 1, 2], dtype=int32)
    """
    counts = shapes.integers("tile", "reps", reps, least=0)
    x = with_rank(as_array(x, "tile"), len(counts))
    pairs = list(zip((1,) * (x.ndim - len(counts)) + counts, x.shape, strict=True))
    shape = shapes.as_shape("tile", [count * n for count, n in pairs])
    if shape == x.shape:
        return x
    return reshape(broadcast_to(expand_dims(x, range(0, 2 * x.ndim, 2)), sum(pairs, ())), shape)


def repeat(x: ArrayLike, /, repeats: ArrayLike, axis: int | None = None) -> Array:
    """Each element repeated along an axis, or in the flattened array. Counts on the device are read back.

    >>> np.asarray(ts.repeat([1, 2], [1, 3]))
    array([1, 2, 2, 2], dtype=int32)
    """
    x, axis = flat_or_along("repeat", x, axis)
    counts, n = to_host(repeats, op="repeat"), x.shape[axis]
    if counts.size and counts.dtype.kind not in "biu":
        raise DTypeError(f"repeat: repeats must be integers, not {counts.dtype}")
    if counts.shape not in ((), (1,), (n,)):
        raise ShapeError(f"repeat: repeats of shape {counts.shape} do not fit an axis of {n}; give 1 count or {n}")
    if counts.min(initial=0) < 0:
        raise ArgumentError(f"repeat: repeats must be 0 or more, not {counts.min()}")
    total = int(counts.sum(dtype=np.int64)) * (n if counts.size == 1 else 1)
    shape = shapes.as_shape("repeat", along(x.shape, axis, total))
    if counts.size == 1:
        apart = expand_dims(x, axis + 1)
        return reshape(broadcast_to(apart, along(apart.shape, axis + 1, int(counts.item()))), shape)
    return gathering.take(
        x, sorting.searchsorted(xp.cumsum(counts, dtype=INT32), creation.arange(total), side="right"), axis=axis
    )
