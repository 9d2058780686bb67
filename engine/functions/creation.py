"""New arrays. They are generated on the device, and usually inside the kernel that reads them."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from twinshade.core.arrays import Array, ArrayLike, as_array, asarray
from twinshade.core.host import through_dlpack
from twinshade.core.ops import apply
from twinshade.functions import bounding, logic
from twinshade.functions.promotion import cast, promote
from twinshade.runtime.placement import Device, placed
from twinshade.shared import dtypes, shapes
from twinshade.shared.dtypes import FLOAT32, FLOAT64, INT32, INT64, DType, is_wide
from twinshade.shared.errors import ArgumentError, DTypeError, ShapeError
from twinshade.shared.ops import creation as ops
from twinshade.shared.ops import views
from twinshade.shared.sizes import is_size, varies

__all__ = [
    "arange",
    "empty",
    "empty_like",
    "from_dlpack",
    "full",
    "full_like",
    "linspace",
    "logspace",
    "meshgrid",
    "ones",
    "ones_like",
    "zeros",
    "zeros_like",
]


def dtype_or_default(op: str, dtype: Any, default: DType = FLOAT32) -> DType:
    return default if dtype is None else dtypes.canonical(dtype, op)


def _filled(op: str, shape: Any, value: ArrayLike, dtype: DType | None, device: Device | None) -> Array:
    shape, value = shapes.as_shape(op, shape), as_array(value, op, dtype)
    if shapes.broadcast(op, value.shape, shape) != shape:
        raise ShapeError(f"{op}: a value of shape {value.shape} cannot fill shape {shape}; it must broadcast to it")
    with placed(device):
        return apply(views.broadcast_to, value if dtype is None else cast(value, dtype), shape)


def _filled_like(op: str, x: ArrayLike, value: ArrayLike, dtype: Any, shape: Any, device: Device | None) -> Array:
    x = as_array(x, op)
    return _filled(op, x.shape if shape is None else shape, value, dtype_or_default(op, dtype, x.dtype), device)


def full(shape: Any, fill_value: ArrayLike, dtype: Any = None, *, device: Device | None = None) -> Array:
    """An array of one value, or of an array broadcast to the shape.

    >>> ts.full(3, 7)
    Array([7, 7, 7], dtype=int32)
    """
    return _filled("full", shape, fill_value, None if dtype is None else dtype_or_default("full", dtype), device)


def full_like(
    x: ArrayLike, /, fill_value: ArrayLike, dtype: Any = None, *, shape: Any = None, device: Device | None = None
) -> Array:
    """An array of one value, with the shape and dtype of `x`.

    >>> ts.full_like([1.0, 2.0], 7)
    Array([7., 7.], dtype=float32)
    """
    return _filled_like("full_like", x, fill_value, dtype, shape, device)


def zeros(shape: Any, dtype: Any = None, *, device: Device | None = None) -> Array:
    """An array of zeros.

    >>> ts.zeros(2)
    Array([0., 0.], dtype=float32)
    """
    return _filled("zeros", shape, 0, dtype_or_default("zeros", dtype), device)


def zeros_like(x: ArrayLike, /, dtype: Any = None, *, shape: Any = None, device: Device | None = None) -> Array:
    """An array of zeros, with the shape and dtype of `x`.

    >>> ts.zeros_like([4, 5])
    Array([0, 0], dtype=int32)
    """
    return _filled_like("zeros_like", x, 0, dtype, shape, device)


def ones(shape: Any, dtype: Any = None, *, device: Device | None = None) -> Array:
    """An array of ones.

    >>> ts.ones(2)
    Array([1., 1.], dtype=float32)
    """
    return _filled("ones", shape, 1, dtype_or_default("ones", dtype), device)


def ones_like(x: ArrayLike, /, dtype: Any = None, *, shape: Any = None, device: Device | None = None) -> Array:
    """An array of ones, with the shape and dtype of `x`.

    >>> ts.ones_like([4, 5])
    Array([1, 1], dtype=int32)
    """
    return _filled_like("ones_like", x, 1, dtype, shape, device)


def empty(shape: Any, dtype: Any = None, *, device: Device | None = None) -> Array:
    """An array to be filled later, which starts as zeros.

    >>> ts.empty(2)
    Array([0., 0.], dtype=float32)
    """
    return _filled("empty", shape, 0, dtype_or_default("empty", dtype), device)


def empty_like(x: ArrayLike, /, dtype: Any = None, *, shape: Any = None, device: Device | None = None) -> Array:
    """An array to be filled later, which starts as zeros, with the shape and dtype of `x`.

    >>> ts.empty_like([4, 5])
    Array([0, 0], dtype=int32)
    """
    return _filled_like("empty_like", x, 0, dtype, shape, device)


def _count(op: str, size: int) -> Array:
    shapes.check_size(op, (size,))
    return apply(ops.count, size)


def size_as_array(size: int, dtype: DType | None) -> Array:
    """A size that is known at run time, as one element."""
    lo, hi = dtypes.bounds(dtype if dtype is not None and dtype.kind in "iu" else INT32)
    if not lo <= size <= min(hi, 2**31 - 1):
        return as_array(int(size), "asarray", dtype)
    x = apply(ops.length, size)
    return x if dtype is None else cast(x, dtype)


def _number(op: str, value: Any) -> int | float:
    number = value.item() if isinstance(value, Array | np.generic | np.ndarray) else value
    if not is_size(number) and (not isinstance(number, Real) or not math.isfinite(number)):
        raise ArgumentError(f"{op}: start, stop and step must be finite real numbers, not {value!r}")
    return number


def arange(start: Any, /, stop: Any = None, step: Any = 1, dtype: Any = None, *, device: Device | None = None) -> Array:
    """Evenly spaced values from `start` up to, but without, `stop`.

    >>> ts.arange(1, 10, 3)
    Array([1, 4, 7], dtype=int32)
    """
    if stop is None:
        start, stop = 0, start
    start, stop, step = (_number("arange", value) for value in (start, stop, 1 if step is None else step))
    if step == 0:
        raise ArgumentError("arange: step is 0, so stop would never be reached; give a positive or negative step")
    is_whole = all(isinstance(value, Integral) for value in (start, stop, step))
    dtype = dtype_or_default("arange", dtype, INT32 if is_whole else FLOAT32)
    size = max(shapes.ceil_div(stop - start, step) if is_whole else math.ceil((stop - start) / step), 0)
    with placed(device):
        values = _count("arange", size)
        if is_wide(dtype) and dtype.kind not in "iu":  # NumPy steps by the distance between the first two values
            return cast(cast(values, FLOAT64) * float(start + step - start) + float(start), dtype)
        if dtype.kind not in "iu":
            return cast(values * float(step) + (start if is_size(start) else float(start)), dtype)
        if varies((start, stop, step)) and is_whole and dtype in (INT32, INT64):
            return cast(values, dtype) * step + start
        start, step = int(start), int(start + step) - int(start)
        asarray([start, start + (size - 1) * step] if size else [], dtype)  # raises unless both ends fit
        if (start, step) != (0, 1):
            half = -dtypes.bounds(dtypes.signed(dtype))[0]
            first, stride = ((number + half) % (2 * half) - half for number in (start, step))
            values = cast(values, dtypes.signed(dtype)) * stride + first
        return cast(values, dtype)


def _ends(op: str, start: ArrayLike, stop: ArrayLike, dtype: Any) -> list[Array]:
    """As floats, of 64 bits if the result is to have them."""
    wide = [as_array(0, op, FLOAT64)] if is_wide(dtype_or_default(op, dtype)) else []
    return promote(op, start, stop, *wide, inexact=True)[:2]


def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    /,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    *,
    device: Device | None = None,
) -> Any:
    """`num` evenly spaced values from `start` to `stop`, along a new first axis. `retstep` adds their spacing.

    >>> ts.linspace(0, 1, 5)
    Array([0.  , 0.25, 0.5 , 0.75, 1.  ], dtype=float32)
    """
    num = shapes.integer("linspace", "num", num, least=0)
    steps = num - 1 if endpoint else num
    with placed(device):
        start, stop = _ends("linspace", start, stop, dtype)
        dtype = dtype_or_default("linspace", dtype, start.dtype)
        start, stop = (cast(end, dtypes.promote(end.dtype, FLOAT32)) for end in (start, stop))
        step = (stop - start) / max(steps, 1)
        i = apply(views.reshape, _count("linspace", num), (num,) + (1,) * step.ndim)
        if is_wide(step.dtype):  # NumPy's formula, so that a value on the edge of a bin falls on the same side
            values = logic.where(i < max(steps, 1), i * step + start, stop)
        else:  # counting from the nearer end makes both ends exact
            values = logic.where(i <= steps // 2, start + i * step, stop - (steps - i) * step)
        if dtype.kind in "iu" and values.dtype.kind != "c":  # in float32, a whole number may have been rounded down
            values = bounding.floor(values if is_wide(step.dtype) else values + abs(values) * 2**-22)
        return (cast(values, dtype), step) if retstep else cast(values, dtype)


def logspace(
    start: ArrayLike, stop: ArrayLike, num: int = 50, endpoint: bool = True, base: float = 10.0, dtype: Any = None
) -> Array:
    """`base` to the power of evenly spaced values.

    >>> ts.logspace(0, 2, 3)
    Array([  1.,  10., 100.], dtype=float32)
    """
    start, stop = _ends("logspace", start, stop, dtype)
    values = base ** linspace(start, stop, num, endpoint)
    return cast(values, dtype_or_default("logspace", dtype, values.dtype))


def meshgrid(*arrays: ArrayLike, indexing: str = "xy", sparse: bool = False) -> tuple[Array, ...]:
    """The coordinates of a grid with these axes. "xy" swaps the first two, and `sparse` leaves them to broadcast.

    >>> ts.meshgrid([1, 2], [3, 4])[0]
    Array([[1, 2],
           [1, 2]], dtype=int32)
    """
    lines, axes = [as_array(x, "meshgrid") for x in arrays], list(range(len(arrays)))
    if shapes.option("meshgrid", "indexing", indexing, ("xy", "ij")) == "xy":
        axes[:2] = axes[:2][::-1]
    shape = shapes.as_shape("meshgrid", [lines[axis].size for axis in axes])
    grids = [
        apply(views.reshape, line, tuple(n if axis == own else 1 for axis, n in enumerate(shape)))
        for line, own in zip(lines, axes, strict=True)
    ]
    return tuple(grids if sparse else (apply(views.broadcast_to, grid, shape) for grid in grids))


def from_dlpack(x: Any, /, *, device: Device | None = None, copy: bool | None = None) -> Array:
    """A snapshot of another library's array, taken through host memory.

    >>> ts.from_dlpack(np.arange(3))
    Array([0, 1, 2], dtype=int32)
    """
    if type(x) is Array:
        return asarray(x, device=device, copy=copy)
    if not hasattr(x, "__dlpack__"):
        raise DTypeError(f"from_dlpack: {type(x).__name__} has no __dlpack__ method; use asarray")
    if copy is False:
        raise BufferError("from_dlpack: importing an array always copies it; leave out copy=False")
    return asarray(through_dlpack(x, "from_dlpack"), device=device)
