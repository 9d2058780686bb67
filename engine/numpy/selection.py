"""The functions that read or write at indices and masks, and those that make indices."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.numpy.arrays import ndarray, xp
from twinshade.numpy.indexing import in_range
from twinshade.numpy.operands import (
    NUMBERS,
    UNSET,
    array_of,
    common,
    dtype_of,
    flat_or_along,
    require,
    result,
    target,
    to_host,
    value,
    wrap,
)
from twinshade.shared import dtypes
from twinshade.shared.dtypes import INT32
from twinshade.shared.errors import ArgumentError, DTypeError, ShapeError
from twinshade.shared.shapes import option

__all__ = [
    "choose",
    "compress",
    "copyto",
    "extract",
    "fill_diagonal",
    "ix_",
    "ndenumerate",
    "place",
    "put",
    "put_along_axis",
    "putmask",
    "ravel_multi_index",
    "select",
    "take",
    "take_along_axis",
    "unravel_index",
    "where",
]


def _by_mode(op: str, indices: Any, n: int, mode: str) -> ndarray:
    given = array_of(indices)
    if not given.size or not (isinstance(indices, ndarray | np.ndarray) or given.dtype.kind in "iu"):
        given = given.astype(int)
    given = given.astype(int, casting="same_kind", copy=False)
    if option(op, "mode", mode, ("raise", "wrap", "clip")) == "raise" or not n:
        return given
    return given % n if mode == "wrap" else xp.clip(given, 0, n - 1)


def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Any:
    a, axis = flat_or_along(a, axis)
    places = _by_mode("take", indices, a.shape[axis], mode)
    if mode != "raise" and a.shape[axis]:
        return result(ts.take(value(a), value(places, INT32), axis), out)
    return result(value(a[(slice(None),) * axis + (places,)]), out)


def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    target("put", a).flat[_by_mode("put", ind, a.size, mode).ravel()] = v


def _along(op: str, arr: ndarray, indices: Any, axis: int) -> Array:
    if np.ndim(indices) != arr.ndim:
        raise ShapeError(f"{op}: indices must have the array's {arr.ndim} axes, not {np.ndim(indices)}")
    return in_range((value(indices), arr.shape[axis]))[0]


def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> ndarray:
    arr, axis = flat_or_along(arr, axis)
    return wrap(ts.take_along_axis(value(arr), _along("take_along_axis", arr, indices, axis), axis))


def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    line, axis = flat_or_along(target("put_along_axis", arr), axis)
    places = _along("put_along_axis", line, indices, axis)
    if all(n in (1, m) for k, (n, m) in enumerate(zip(places.shape, line.shape, strict=True)) if k != axis):
        arr._write(ts.scatter_along_axis(value(line), places, value(values, arr.dtype), axis).reshape(arr.shape))
    else:  # the array broadcasts to the indices
        key = list(xp.indices(line.shape, sparse=True))
        arr[*key[:axis], places, *key[axis + 1 :]] = values


def where(condition: Any, x: Any = UNSET, y: Any = UNSET, /) -> Any:
    if x is UNSET:
        return xp.nonzero(condition)
    if y is UNSET:
        raise ArgumentError("where: either both or neither of x and y should be given")
    x, y = (_wrapped(a, b) if type(a) is int and type(b) not in NUMBERS else a for a, b in ((x, y), (y, x)))
    return wrap(ts.where(value(condition, bool), *common(x, y, weak=True)))


def _wrapped(n: int, other: Any) -> Any:
    """NumPy's `where`, unlike its ufuncs, may wrap an integer round to fit the other operand."""
    dtype = dtype_of(other)
    return np.where(True, n, np.zeros((), dtype)).item() if dtype.kind in "iu" else n


def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    if isinstance(dst, np.ndarray):  # as in NumPy's own `full`
        np.copyto(dst, to_host(src), casting, to_host(where))
        return
    stand_in = src if type(src) in (int, float, complex) else np.ones((), array_of(src).dtype)
    np.copyto(np.empty((), target("copyto", dst).dtype), stand_in, casting)
    given = xp.asarray(src, dst.dtype)
    dst[...] = given if where is True else xp.where(array_of(where).astype(bool, casting="safe"), given, dst)


def _mask_for(op: str, a: ndarray, mask: Any) -> ndarray:
    mask = xp.asarray(mask, bool)
    if mask.size != target(op, a).size:
        raise ShapeError(f"{op}: mask and data must be the same size, not {mask.size} and {a.size}")
    return mask.reshape(a.shape)


def putmask(a: Any, /, mask: Any, values: Any) -> None:
    mask = _mask_for("putmask", a, mask)
    if np.size(values):
        a[...] = where(mask, xp.resize(xp.asarray(values, a.dtype), a.shape), a)


def place(arr: Any, mask: Any, vals: Any) -> None:
    mask = _mask_for("place", arr, mask)
    if not np.size(vals) and mask.any():
        raise ArgumentError("place: Cannot insert from an empty array!")
    arr.flat[mask.ravel()] = vals


def compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> ndarray:
    if np.ndim(condition) != 1:
        raise ShapeError("compress: condition must be a 1-d array")
    return take(a, xp.flatnonzero(condition), axis, out)


def extract(condition: Any, arr: Any) -> ndarray:
    return take(arr, xp.flatnonzero(condition))


def choose(a: Any, choices: Any, out: Any = None, mode: str = "raise") -> Any:
    given = list(map(wrap, common(*choices, weak=True)))
    numbers = _by_mode("choose", a, len(given), mode)
    if mode == "raise":
        require((numbers >= 0) & (numbers < len(given)), ArgumentError, "choose: invalid entry in choice array")
    return result(select([numbers == n for n in range(len(given))], given, given[0]), out, "unsafe")


def select(condlist: Any, choicelist: Any, default: Any = 0) -> ndarray:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ArgumentError("select: give at least one condition, and as many choices")
    found, *choices = common(default, *choicelist, weak=True)
    for condition, choice in reversed(list(zip(map(value, condlist), choices, strict=True))):
        if condition.dtype is not dtypes.BOOL:
            raise DTypeError(f"select: a condition must be a boolean array, not one of {condition.dtype}")
        found = ts.where(condition, choice, found)
    return wrap(found)


def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    if target("fill_diagonal", a).ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ShapeError(f"fill_diagonal: shape {a.shape} needs two axes, or more that are all of equal length")
    n = a.shape[1]
    a.flat[: None if wrap or a.ndim > 2 else n * n : sum(n**k for k in range(a.ndim))] = val


def unravel_index(indices: Any, shape: Any, order: Any = "C") -> tuple[Any, ...]:
    rest, sizes = array_of(indices).astype(int, casting="same_kind"), np.atleast_1d(shape).tolist()
    np.unravel_index(np.zeros(min(rest.size, 1), int), shape, order)
    require((rest >= 0) & (rest < np.prod(sizes)), ArgumentError, f"an index is out of bounds for shape {shape}")
    found = []
    for n in sizes if order == "F" else sizes[::-1]:
        rest, index = divmod(rest, n)
        found.append(index)
    return tuple(found if order == "F" else found[::-1])


def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: Any = "C") -> Any:
    sizes = np.atleast_1d(dims).tolist()
    np.ravel_multi_index([np.zeros(0, array_of(i).dtype) for i in multi_index], dims, mode, order)
    axes = list(zip(multi_index, sizes, [mode] * len(sizes) if isinstance(mode, str) else mode, strict=True))
    total: Any = 0
    for given, n, how in axes[::-1] if order == "F" else axes:
        index = _by_mode("ravel_multi_index", given, n, how)
        require((index >= 0) & (index < n), ArgumentError, "ravel_multi_index: invalid entry in coordinates array")
        total = total * n + index
    return total


def ix_(*args: Any) -> tuple[ndarray, ...]:
    found = []
    for axis, line in enumerate(map(array_of, args)):
        if line.ndim != 1:
            raise ShapeError(f"ix_: each index must have one axis, not shape {line.shape}")
        line = xp.flatnonzero(line) if line.dtype == bool or not line.size else line
        found.append(line.reshape([line.size if k == axis else 1 for k in range(len(args))]))
    return tuple(found)


def ndenumerate(arr: Any) -> Iterator[tuple[Any, Any]]:
    arr = array_of(arr)
    return ((index, arr[index]) for index in np.ndindex(arr.shape))
