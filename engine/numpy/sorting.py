"""Sorting, searching and sets. Every sort is stable, and a partition is a whole sort."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import twinshade as ts
from twinshade.numpy.arrays import ndarray, xp
from twinshade.numpy.operands import array_of, as_indices, common, flat_or_along, refuse, tiny, to_host, value, wrap
from twinshade.shared.errors import DTypeError, ShapeError

__all__ = [
    "argpartition",
    "argsort",
    "argwhere",
    "flatnonzero",
    "intersect1d",
    "isin",
    "lexsort",
    "nonzero",
    "partition",
    "searchsorted",
    "setdiff1d",
    "setxor1d",
    "sort",
    "sort_complex",
    "union1d",
    "unique",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
]


def argsort(
    a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None, descending: bool = False
) -> ndarray:
    np.zeros(1).argsort(kind=kind, order=order, stable=stable)
    a, axis = flat_or_along(a, axis)
    if a.dtype.kind == "c":  # NaN in either part sorts last
        refuse("argsort", descending=descending)
        return lexsort([a.imag, a.real, xp.isnan(a)], axis)
    return as_indices(ts.argsort(value(a), axis, descending=descending))


def sort(
    a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None, descending: bool = False
) -> ndarray:
    np.sort(tiny(a := array_of(a)), axis, kind, order, stable=stable)
    a, axis = flat_or_along(a, axis)
    if a.dtype.kind == "c":
        return xp.take_along_axis(a, argsort(a, axis, descending=descending), axis)
    return wrap(ts.sort(value(a), axis, descending=descending))


def sort_complex(a: Any) -> ndarray:
    return sort(a).astype(np.sort_complex(tiny(array_of(a))).dtype)


def _check_kth(a: Any, kth: Any, axis: Any, kind: Any, order: Any) -> None:
    a, axis = flat_or_along(a, axis)
    np.zeros(a.shape[axis], bool).partition(to_host(kth), kind=kind, order=order)


def partition(a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None) -> ndarray:
    _check_kth(a, kth, axis, kind, order)
    return sort(a, axis)


def argpartition(a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None) -> ndarray:
    _check_kth(a, kth, axis, kind, order)
    return argsort(a, axis)


def lexsort(keys: Any, axis: int = -1) -> Any:
    given = list(map(value, keys))
    np.lexsort(list(map(tiny, given)), axis)
    return as_indices(ts.lexsort(given, axis) if given[0].ndim else ts.asarray(0))


def searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    line, sought = common(a, v)
    np.searchsorted(tiny(line), 0, side)
    if sorter is not None:
        if np.shape(sorter) != line.shape:
            raise ShapeError("searchsorted: sorter.size must equal a.size")
        line = value(wrap(line).take(sorter))
    return as_indices(ts.searchsorted(line, sought, side))


def nonzero(a: Any) -> tuple[ndarray, ...]:
    np.nonzero(tiny(mask := value(a, bool)))
    return tuple(map(as_indices, ts.nonzero(mask)))


def flatnonzero(a: Any) -> ndarray:
    return nonzero(xp.ravel(a))[0]


def argwhere(a: Any) -> ndarray:
    return xp.stack(nonzero(a), 1) if np.ndim(a) else argwhere(xp.ravel(a))[:, :0]


def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    ar = array_of(ar)
    is_flat = axis is None or (normalize_axis_index(axis, ar.ndim) == 0 and ar.ndim == 1)
    rows = ar.ravel() if is_flat else xp.moveaxis(ar, axis, 0)
    table = rows.reshape(len(rows), math.prod(rows.shape[1:]))
    order = argsort(rows) if is_flat else lexsort(table.T[::-1]) if table.size else xp.arange(len(rows))
    table = wrap(value(table)[value(order, np.int32)])
    differs = table[1:] != table[:-1]
    if equal_nan and is_flat:
        differs &= ~xp.isnan(table[:-1])
    is_first = xp.concatenate([xp.ones(min(len(rows), 1), bool), differs.any(1)])
    starts = flatnonzero(is_first)
    found = [xp.moveaxis(table[is_first].reshape(len(starts), *rows.shape[1:]), 0, 0 if is_flat else axis)]
    if return_index:
        found.append(order[is_first])
    if return_inverse:
        inverse = xp.zeros(len(rows), int)
        inverse[order] = is_first.cumsum() - 1
        found.append(inverse.reshape(ar.shape) if axis is None else inverse)
    if return_counts:
        found.append(xp.diff(starts, append=len(rows)))
    return tuple(found) if len(found) > 1 else found[0]


class UniqueAllResult(NamedTuple):
    values: ndarray
    indices: ndarray
    inverse_indices: ndarray
    counts: ndarray


class UniqueCountsResult(NamedTuple):
    values: ndarray
    counts: ndarray


class UniqueInverseResult(NamedTuple):
    values: ndarray
    inverse_indices: ndarray


def unique_all(x: Any, /) -> UniqueAllResult:
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False))


def unique_counts(x: Any, /) -> UniqueCountsResult:
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: Any, /) -> UniqueInverseResult:
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


def unique_values(x: Any, /) -> ndarray:
    return unique(x, equal_nan=False)


def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False, *, kind: Any = None
) -> Any:
    x, pool = array_of(element), xp.ravel(test_elements)
    np.isin(tiny(x), tiny(pool), kind=kind)
    if pool.size <= 8 or "c" in (x.dtype.kind, pool.dtype.kind):
        found = xp.any(x[..., None] == pool, -1)
    else:
        if {x.dtype.kind, pool.dtype.kind} == {"i", "u"} and np.result_type(x.dtype, pool.dtype).kind == "f":
            raise DTypeError("isin: no dtype holds both uint64 and signed integers; convert one of them")
        pool = sort(pool)
        found = pool.take(searchsorted(pool, x), mode="clip") == x
    return xp.asarray(~found if invert else found)


def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False) -> Any:
    (a, in_a), (b, in_b) = (unique(wrap(x), return_index=True) for x in common(ar1, ar2))
    both = isin(a, b)
    return (a[both], in_a[both], in_b[isin(b, a)]) if return_indices else a[both]


def union1d(ar1: Any, ar2: Any) -> ndarray:
    return unique(xp.append(ar1, ar2))


def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> ndarray:
    a = xp.ravel(ar1) if assume_unique else unique(ar1)
    return a[isin(a, ar2, invert=True)]


def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> ndarray:
    return sort(xp.append(setdiff1d(ar1, ar2), setdiff1d(ar2, ar1)))
