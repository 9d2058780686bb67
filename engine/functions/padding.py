"""Padding."""

from typing import Any

import numpy as np

from twinshade import functions as xp  # for the families that build on this one
from twinshade.core import trees
from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.gradients import gradient
from twinshade.core.host import to_host
from twinshade.core.ops import apply
from twinshade.functions import creation, joining, logic
from twinshade.functions.promotion import cast
from twinshade.functions.shaping import reshape
from twinshade.functions.slicing import Span, read_box, slice_axis
from twinshade.shared import shapes
from twinshade.shared.dtypes import BOOL
from twinshade.shared.errors import ArgumentError, ShapeError
from twinshade.shared.ops import padding as ops
from twinshade.shared.ops.padding import Widths
from twinshade.shared.ops.views import along
from twinshade.shared.sizes import varies

__all__ = ["pad"]


def _check_pairs(op: str, name: str, shape: tuple[int, ...], count: int) -> None:
    if len(shape) > 2 or any(n not in (1, m) for n, m in zip(shape[::-1], (2, count), strict=False)):
        raise ShapeError(
            f"{op}: {name} of shape {shape} does not fit {count} axes; give one value, one pair "
            f"(before, after), or {count} pairs"
        )


def as_widths(op: str, name: str, value: Any, count: int) -> Widths:
    """A (before, after) for each of `count` axes, from one number, one pair or a pair for each."""
    leaves, structure = trees.flatten(value)
    if varies(leaves):  # their places are broadcast instead, which needs no size's value
        widths = shapes.integers(op, name, leaves, least=0)
        places = as_widths(op, name, trees.unflatten(structure, range(len(widths))), count)
        return tuple((widths[before], widths[after]) for before, after in places)
    given = to_host(value, op=op)
    if not given.size and not count:
        return ()
    _check_pairs(op, name, given.shape, count)
    if given.dtype.kind not in "iu":
        raise ArgumentError(f"{op}: {name} must be integers, not {given.tolist()}; round with int()")
    if given.min() < 0:
        raise ArgumentError(f"{op}: {name} must be 0 or more, not {given.tolist()}; crop with a slice")
    return tuple((before, after) for before, after in np.broadcast_to(given, (count, 2)).tolist())


def _widths(pad_width: Any, rank: int) -> Widths:
    if not isinstance(pad_width, dict):
        return as_widths("pad", "pad_width", pad_width, rank)
    given = dict(zip(shapes.normal_axes("pad", list(pad_width), rank), pad_width.values(), strict=True))
    return tuple(as_widths("pad", "pad_width", given.get(axis, 0), 1)[0] for axis in range(rank))


def pad(x: ArrayLike, pad_width: Any, mode: str = "constant", constant_values: ArrayLike = 0) -> Array:
    """The array extended at both ends of each axis: `constant`, `edge`, `reflect`, `symmetric` or `wrap`.

    `pad_width` and `constant_values` are each one number, one pair (before, after), or a pair for each axis.
    Unlike NumPy, the other modes accept `constant_values`, and ignore it.

    >>> np.asarray(ts.pad([1, 2, 3], (2, 1), "reflect"))
    array([3, 2, 1, 2, 3, 2], dtype=int32)
    """
    x, mode = as_array(x, "pad"), shapes.option("pad", "mode", mode, ops.MODES)
    widths = _widths(pad_width, x.ndim)
    if mode != "constant" and any(any(pair) and not n for pair, n in zip(widths, x.shape, strict=True)):
        raise ShapeError(f"pad: mode {mode!r} cannot extend an empty axis of shape {x.shape}; use 'constant'")
    fills = cast(as_array(constant_values, "pad", x.dtype), x.dtype)
    _check_pairs("pad", "constant_values", fills.shape, x.ndim)
    if not any(map(any, widths)):
        return x.copy()
    if not fills.ndim:
        return apply(ops.pad, x, fills, widths, mode)
    # A side at a time, so that later axes own the corners as in NumPy. The steps fuse into one launch.
    table: Any = xp if type(constant_values) is Array else np
    pairs = table.broadcast_to(fills if table is xp else np.asarray(fills), (x.ndim, 2))
    for axis, (before, after) in enumerate(widths):
        for side, pair in enumerate([(before, 0), (0, after)]):
            x = pad(x, {axis: pair}, mode, pairs[axis, side])
    return x


@gradient(ops.pad, 0)
def _pad_gradient(g: Array, y: Array, x: Array, fill: Array, widths: Widths, mode: str) -> Array:
    if mode == "constant":
        return read_box(g, [Span(before, 1, n) for (before, _), n in zip(widths, x.shape, strict=True)])
    for axis, ((before, after), n) in enumerate(zip(widths, x.shape, strict=True)):
        if before or after:
            sources = reshape(pad(creation.arange(n), (before, after), mode), along((1,) * x.ndim, axis, -1))
            places, borders = (
                joining.concat([slice_axis(whole, axis, 0, before), slice_axis(whole, axis, before + n)], axis=axis)
                for whole in (sources, g)
            )
            g = xp.scatter_along_axis(slice_axis(g, axis, before, before + n), places, borders, axis, "add")
    return g


@gradient(ops.pad, 1)
def _fill_gradient(g: Array, y: Array, x: Array, fill: Array, widths: Widths, mode: str) -> Array | None:
    return logic.where(pad(creation.ones(x.shape, dtype=BOOL), widths), 0, g) if mode == "constant" else None
