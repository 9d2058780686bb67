"""Arrays made from the elements of others: joined, repeated, padded, or with some put in or left out."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

import twinshade as ts
from twinshade.numpy.arrays import ndarray, xp
from twinshade.numpy.creation import line_of
from twinshade.numpy.operands import (
    NUMBERS,
    array_of,
    axes_of,
    common,
    flat_or_along,
    refuse,
    result,
    tiny,
    to_host,
    value,
    wrap,
)
from twinshade.shared.errors import ArgumentError, DTypeError, ShapeError

__all__ = [
    "append",
    "block",
    "c_",
    "column_stack",
    "concat",
    "concatenate",
    "delete",
    "dstack",
    "hstack",
    "insert",
    "pad",
    "r_",
    "repeat",
    "resize",
    "roll",
    "stack",
    "tile",
    "trim_zeros",
    "vstack",
]


def _listed(op: str, arrays: Any) -> list[ndarray]:
    if not hasattr(arrays, "__getitem__"):
        raise DTypeError(f"{op}: the arrays must be passed as a sequence, such as a list or a tuple")
    return list(map(array_of, arrays))


def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    parts = _listed("concatenate", arrays)
    if out is not None and dtype is not None:
        raise DTypeError("concatenate: give only one of out and dtype")
    if axis is None:
        is_weak = [type(x) in NUMBERS for x in arrays]
        parts = [wrap(x).ravel() for x in common(*arrays, weak=True)] if any(is_weak) else [x.ravel() for x in parts]
    empties = [np.empty((0,) * x.ndim, x.dtype) for x in parts]
    dtype = np.concatenate(empties, axis, dtype=dtype if out is None else out.dtype, casting=casting).dtype
    return result(ts.concat([value(x, dtype) for x in parts], axis or 0), out)


concat = concatenate


def stack(arrays: Any, axis: int = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    parts = _listed("stack", arrays)
    if len({x.shape for x in parts}) != 1:
        raise ShapeError("stack: need at least one array, and all input arrays must have the same shape")
    axis = normalize_axis_index(axis, parts[0].ndim + 1)
    return concatenate([ts.expand_dims(value(x), axis) for x in parts], axis, out, dtype=dtype, casting=casting)


def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> ndarray:
    return concatenate(list(map(xp.atleast_2d, _listed("vstack", tup))), dtype=dtype, casting=casting)


def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> ndarray:
    parts = list(map(xp.atleast_1d, _listed("hstack", tup)))
    return concatenate(parts, int(bool(parts) and parts[0].ndim > 1), dtype=dtype, casting=casting)


def dstack(tup: Any) -> ndarray:
    return concatenate(list(map(xp.atleast_3d, _listed("dstack", tup))), 2)


def column_stack(tup: Any) -> ndarray:
    return concatenate([x if x.ndim > 1 else x.reshape(-1, 1) for x in _listed("column_stack", tup)], 1)


def append(arr: Any, values: Any, axis: Any = None) -> ndarray:
    return concatenate([array_of(arr), array_of(values)], axis)


def block(arrays: Any) -> ndarray:
    leaves: list[ndarray] = []

    def stand_in(item: Any) -> Any:
        if type(item) in (list, tuple):
            return type(item)(map(stand_in, item))
        leaves.append(array_of(item))
        return np.empty((0,) * 32)

    def depth(item: Any) -> int:
        return 1 + depth(item[0]) if type(item) is list else 0

    def joined(item: Any) -> ndarray:
        if type(item) is list:
            return concatenate(list(map(joined, item)), -depth(item))
        return xp.array(item, ndmin=rank)

    np.block(stand_in(arrays))  # checks the nesting
    rank = max(depth(arrays), *(x.ndim for x in leaves))
    return joined(arrays)


class _Joiner:
    """Square brackets that join along an axis, with NumPy's optional string of "axis,rank,place"."""

    def __init__(self, *options: int) -> None:
        self._options = options

    def __getitem__(self, key: Any) -> ndarray:
        items, options = list(key) if isinstance(key, tuple) else [key], self._options
        if isinstance(items[0], str):
            given = tuple(map(int, items.pop(0).split(",")))
            options = given + options[len(given) :]
        axis, rank, place = options
        parts = []
        for x in common(*(line_of(item) if isinstance(item, slice) else item for item in items), weak=True):
            extra = max(rank - x.ndim, 0)
            before = place if place >= 0 else extra + 1 + place
            parts.append(x.reshape((1,) * min(before, extra) + x.shape + (1,) * (extra - before)))
        return concatenate(parts, axis)


r_, c_ = _Joiner(0, 1, -1), _Joiner(-1, 2, 0)


def tile(A: Any, reps: Any) -> ndarray:
    return wrap(ts.tile(value(A), tuple(np.atleast_1d(to_host(reps)).tolist())))


def repeat(a: Any, repeats: Any, axis: Any = None) -> ndarray:
    a, axis = flat_or_along(a, axis)
    counts = np.asarray(repeats) if np.size(repeats) else np.zeros(0, int)
    if isinstance(repeats, ndarray | np.ndarray):
        counts = counts.astype(int, casting="same_kind")
    return wrap(ts.repeat(value(a), int(counts.item()) if counts.size == 1 else counts.astype(int), axis))


def resize(a: Any, new_shape: Any) -> ndarray:
    line, x = xp.ravel(a), xp.zeros(new_shape, array_of(a).dtype)
    return tile(line, -(-x.size // line.size))[: x.size].reshape(x.shape) if line.size else x


def roll(a: Any, shift: Any, axis: Any = None) -> ndarray:
    a = array_of(a)
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    x, axes = value(a), normalize_axis_tuple(axis, a.ndim, allow_duplicate=True)
    if np.ndim(shift) > 1:
        raise ShapeError("roll: 'shift' and 'axis' should be scalars or 1D sequences")
    for distance, along in np.broadcast(to_host(shift), axes):
        x = ts.roll(x, int(distance), int(along))
    return wrap(x)


def delete(arr: Any, obj: Any, axis: Any = None) -> ndarray:
    arr, axis = flat_or_along(arr, axis) if axis is None else (array_of(arr), normalize_axis_index(axis, np.ndim(arr)))
    return arr.take(np.delete(np.arange(arr.shape[axis]), to_host(obj)), axis)


def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> ndarray:
    arr, axis = flat_or_along(arr, axis) if axis is None else (array_of(arr), normalize_axis_index(axis, np.ndim(arr)))
    obj, n, new = to_host(obj), arr.shape[axis], xp.array(values, arr.dtype, ndmin=arr.ndim)
    count = len(np.insert(np.empty(n, bool), obj, False)) - n
    if count == 1:  # one place takes any number of slices
        new = xp.moveaxis(new, 0, axis) if np.ndim(obj) == 0 and not isinstance(obj, slice) else new
        count = new.shape[axis]
    slices = xp.zeros((*arr.shape[:axis], count, *arr.shape[axis + 1 :]), arr.dtype)
    slices[...] = new
    return concatenate([arr, slices], axis).take(np.insert(np.arange(n), obj, np.arange(n, n + count)), axis)


def trim_zeros(filt: Any, trim: str = "fb", axis: Any = None) -> Any:
    x, ends = array_of(filt), trim.lower()
    if ends not in ("fb", "bf", "f", "b"):
        raise ArgumentError(f"trim_zeros: unexpected character(s) in trim: {trim!r}")
    key = [slice(None)] * x.ndim
    for k in axes_of(x, axis):
        used = xp.flatnonzero(xp.any(x, tuple(n for n in range(x.ndim) if n != k)))
        first, last = (int(used[0]), int(used[-1]) + 1) if used.size else (0, 0)
        key[k] = slice(first if "f" in ends else None, last if "b" in ends or not used.size else None)
    return filt[key[0]] if x.ndim == 1 else x[tuple(key)]


def _pairs(given: Any, rank: int) -> Sequence[Any]:
    return np.broadcast_to(to_host(given), (rank, 2)).tolist()


def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> ndarray:
    x = array_of(array)
    refuse("pad", mode=callable(mode), reflect_type=kwargs.get("reflect_type", "even") != "even")
    if isinstance(pad_width, dict):
        pad_width = [_pairs(pad_width.get(k, pad_width.get(k - x.ndim, 0)), 1)[0] for k in range(x.ndim)]
    widths = to_host(pad_width)
    np.pad(tiny(x), np.minimum(widths, 1), mode, **{name: 1 if name != "reflect_type" else "even" for name in kwargs})
    if mode in ("constant", "empty", "edge", "reflect", "symmetric", "wrap"):
        fills = xp.asarray(kwargs.get("constant_values", 0))
        mode = "constant" if mode == "empty" else mode
        return wrap(ts.pad(value(x), _pairs(widths, x.ndim), mode, value(fills, x.dtype)) if x.ndim else value(x))
    options = _pairs(kwargs.get("end_values", 0) if mode == "linear_ramp" else kwargs.get("stat_length"), x.ndim)
    for axis, (pair, own) in enumerate(zip(_pairs(widths, x.ndim), options, strict=True)):
        rows = xp.moveaxis(x, axis, 0)
        before, after = _margin(rows, pair[0], mode, own[0]), _margin(rows[::-1], pair[1], mode, own[1])
        x = xp.moveaxis(concatenate([before, rows, after[::-1]]), 0, axis)
    return x.copy()


def _margin(rows: ndarray, width: int, mode: str, option: Any) -> ndarray:
    """What goes before the rows, in a mode that computes."""
    if mode == "linear_ramp":
        return xp.linspace(option, rows[0], width, endpoint=False, dtype=rows.dtype)
    statistic = {"maximum": xp.max, "minimum": xp.min, "mean": xp.mean, "median": xp.median}[mode]
    found = statistic(rows[: None if option is None else math.floor(option + 0.5)], 0)
    return xp.full((width, *rows.shape[1:]), xp.round(found) if rows.dtype.kind in "iu" else found, rows.dtype)
