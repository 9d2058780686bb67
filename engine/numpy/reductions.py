"""Totals, extremes and moments, with and without missing values."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

import twinshade as ts
from twinshade.numpy.arrays import ndarray, xp
from twinshade.numpy.operands import (
    UNSET,
    array_of,
    as_indices,
    axes_of,
    flat_or_along,
    require,
    result,
    tiny,
    value,
    wrap,
)
from twinshade.shared.errors import ArgumentError, DTypeError, ShapeError

__all__ = [
    "all",
    "amax",
    "amin",
    "any",
    "argmax",
    "argmin",
    "average",
    "count_nonzero",
    "cumprod",
    "cumsum",
    "cumulative_prod",
    "cumulative_sum",
    "max",
    "mean",
    "min",
    "nanargmax",
    "nanargmin",
    "nancumprod",
    "nancumsum",
    "nanmax",
    "nanmean",
    "nanmin",
    "nanprod",
    "nanstd",
    "nansum",
    "nanvar",
    "prod",
    "ptp",
    "std",
    "sum",
    "var",
]

Function = Callable[..., Any]


def _mask(where: Any) -> Any:
    return True if where is UNSET else where


def _instead_of_nan(a: Any, other: Any) -> ndarray:
    a = array_of(a)
    return xp.where(xp.isnan(a), other, a) if a.dtype.kind in "fc" else a


def _total(name: str, for_nan: int | None = None) -> Function:
    def total(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = UNSET,
        initial: Any = UNSET,
        where: Any = UNSET,
    ) -> Any:
        a = a if for_nan is None else _instead_of_nan(a, for_nan)
        return getattr(xp, name).reduce(a, axis, dtype, out, keepdims, initial, _mask(where))

    return total


def _extreme(name: str) -> Function:
    def extreme(
        a: Any, axis: Any = None, out: Any = None, keepdims: Any = UNSET, initial: Any = UNSET, where: Any = UNSET
    ) -> Any:
        return getattr(xp, name).reduce(a, axis, None, out, keepdims, initial, _mask(where))

    return extreme


def _truth(name: str) -> Function:
    def truth(a: Any, axis: Any = None, out: Any = None, keepdims: Any = UNSET, *, where: Any = UNSET) -> Any:
        return getattr(xp, name).reduce(a, axis, bool, out, keepdims, UNSET, _mask(where))

    return truth


def _running(name: str, for_nan: int | None = None) -> Function:
    def running(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        a, axis = flat_or_along(a if for_nan is None else _instead_of_nan(a, for_nan), axis)
        return getattr(xp, name).accumulate(a, axis, dtype, out)

    return running


def _cumulative(name: str) -> Function:
    def cumulative(
        x: Any, /, *, axis: Any = None, dtype: Any = None, out: Any = None, include_initial: bool = False
    ) -> Any:
        x, merge = xp.atleast_1d(x), getattr(xp, name)
        if axis is None and x.ndim > 1:
            raise ArgumentError("For arrays which have more than one dimension, the axis argument is required.")
        found, axis = merge.accumulate(x, axis or 0, dtype), normalize_axis_index(axis or 0, x.ndim)
        widths = [(int(include_initial and k == axis), 0) for k in range(x.ndim)]
        return result(xp.pad(found, widths, constant_values=merge.identity), out, "unsafe")

    return cumulative


def _place(name: str, for_nan: float | None = None) -> Function:
    def place(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
        a, keepdims = array_of(a), keepdims is not UNSET and keepdims
        getattr(np, name)(tiny(a), axis)
        axis = axis if a.ndim else None
        if for_nan is not None and a.dtype.kind in "fc":
            require(~all(xp.isnan(a), axis), ArgumentError, "All-NaN slice encountered")
            a = _instead_of_nan(a, for_nan)
        if a.dtype.kind == "c":
            best = (max if name == "argmax" else min)(a, axis, keepdims=True)
            return argmax((a == best) | xp.isnan(a), axis, out, keepdims=keepdims)
        return result(as_indices(getattr(ts, name)(value(a), axis, keepdims)), out)

    return place


sum, nansum, prod, nanprod = _total("add"), _total("add", 0), _total("multiply"), _total("multiply", 1)
max, min, nanmax, nanmin = map(_extreme, ("maximum", "minimum", "fmax", "fmin"))
amax, amin = max, min
all, any = _truth("logical_and"), _truth("logical_or")
cumsum, nancumsum, cumprod, nancumprod = (
    _running("add"),
    _running("add", 0),
    _running("multiply"),
    _running("multiply", 1),
)
cumulative_sum, cumulative_prod = _cumulative("add"), _cumulative("multiply")
argmax, argmin = _place("argmax"), _place("argmin")
nanargmax, nanargmin = _place("argmax", -math.inf), _place("argmin", math.inf)


def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: Any = UNSET) -> Any:
    return xp.subtract(max(a, axis, None, keepdims), min(a, axis, None, keepdims), out=out)


def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return sum(value(a, bool), axis, np.int32, keepdims=keepdims).astype(int)


def _count(a: ndarray, axis: Any, keepdims: Any, where: Any) -> Any:
    if _mask(where) is not True:
        return count_nonzero(xp.broadcast_to(where, a.shape), axis, keepdims=keepdims)
    return math.prod(a.shape[k] for k in axes_of(a, axis))


def _quotient(total: ndarray, count: Any) -> Any:
    """It keeps an inexact total's dtype, and truncates to an integer one."""
    if total.dtype.kind not in "fc":
        return (total / count).astype(total.dtype)
    return total / (count.astype(total.real.dtype) if isinstance(count, ndarray | np.generic) else count)


def _working(a: ndarray, dtype: Any) -> Any:
    if dtype is not None:
        return dtype
    return float if a.dtype.kind in "biu" else np.promote_types(a.dtype, np.float32)


def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = UNSET, *, where: Any = UNSET
) -> Any:
    a = array_of(a)
    total = sum(a, axis, _working(a, dtype), None, keepdims, where=where)
    found = _quotient(total, _count(a, axis, keepdims, where))
    return result(found.astype(a.dtype) if a.dtype == np.float16 and dtype is None else found, out, "unsafe")


_mean = mean


def _present(a: ndarray, dtype: Any, where: Any) -> Any:
    if a.dtype.kind not in "fc":
        return where
    if dtype is not None and np.dtype(dtype).kind not in "fc":
        raise DTypeError("If a is inexact, then dtype must be inexact")
    return ~xp.isnan(a) & _mask(where)


def nanmean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = UNSET, *, where: Any = UNSET
) -> Any:
    return mean(a := array_of(a), axis, dtype, out, keepdims, where=_present(a, dtype, where))


def _spread(is_root: bool, skips_nan: bool) -> Function:
    def spread(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: Any = 0,
        keepdims: Any = UNSET,
        *,
        where: Any = UNSET,
        mean: Any = UNSET,
        correction: Any = UNSET,
    ) -> Any:
        if correction is not UNSET and ddof != 0:
            raise ArgumentError("ddof and correction can't be provided simultaneously.")
        a, ddof = array_of(a), ddof if correction is UNSET else correction
        where, working = _present(a, dtype, where) if skips_nan else where, _working(a, dtype)
        gaps = a - (_mean(a, axis, working, None, True, where=where) if mean is UNSET or mean is None else mean)
        squares = gaps.real**2 + gaps.imag**2 if gaps.dtype.kind == "c" else gaps**2
        freedom = _count(a, axis, keepdims, where) - ddof
        freedom = xp.maximum(freedom, 0) if isinstance(freedom, ndarray) else freedom if freedom > 0 else 0
        found = _quotient(sum(squares, axis, dtype, None, keepdims, where=where), freedom)
        if skips_nan and a.dtype.kind in "fc":
            found = xp.where(freedom > 0, found, math.nan)
        final = a.dtype if a.dtype == np.float16 and dtype is None else found.dtype
        return result((xp.sqrt(found) if is_root else found).astype(final), out, "unsafe")

    return spread


var, std, nanvar, nanstd = _spread(False, False), _spread(True, False), _spread(False, True), _spread(True, True)


def average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: Any = UNSET) -> Any:
    a = array_of(a)
    if weights is None:
        found = mean(a, axis, keepdims=keepdims)
        return (found, result(xp.full_like(found, _count(a, axis, keepdims, True)))) if returned else found
    weights = array_of(weights)
    if weights.shape != a.shape:
        if axis is None:
            raise DTypeError("average: Axis must be specified when shapes of a and weights differ.")
        axes = normalize_axis_tuple(axis, a.ndim)
        if weights.shape != tuple(a.shape[k] for k in axes):
            raise ShapeError("average: Shape of weights must be consistent with shape of a along specified axis.")
        weights = weights.transpose(np.argsort(axes)).reshape([n if k in axes else 1 for k, n in enumerate(a.shape)])
    dtype = np.result_type(a.dtype, weights.dtype, *[float] * (a.dtype.kind in "biu"))
    scale = sum(weights, axis, dtype, keepdims=keepdims)
    require(scale != 0, ZeroDivisionError, "Weights sum to zero, can't be normalized")
    found = sum(xp.multiply(a, weights, dtype=dtype), axis, keepdims=keepdims) / scale
    return (found, result(wrap(value(xp.broadcast_to(scale, found.shape))))) if returned else found
