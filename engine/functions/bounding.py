"""Replacing a value with one nearby: a bound, or a round number."""

import math
from functools import partial

from twinshade import functions as xp  # for the families that build on this one
from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.functions import complexes, logic
from twinshade.functions.pointwise import ANY, elementwise
from twinshade.functions.promotion import cast
from twinshade.shared import dtypes, shapes
from twinshade.shared.expressions import scalar
from twinshade.shared.expressions.simplify import is_nan, select, unary

__all__ = ["ceil", "clip", "floor", "fmax", "fmin", "maximum", "minimum", "round", "trunc"]


def _share(g: Array, y: Array, own: Array, other: Array) -> Array:
    """The gradient of the operand that was chosen. A tie splits it."""
    return logic.where(own == y, logic.where(other == y, g / 2, g), 0)


_CHOICE_RULES = (_share, lambda g, y, a, b: _share(g, y, b, a))


_maximum = elementwise("maximum", scalar.maximum, *_CHOICE_RULES, takes=ANY)


def maximum(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The greater of two values, or NaN if either is.

    >>> ts.maximum([np.nan, -3], 0)
    Array([nan,  0.], dtype=float32)
    """
    return _maximum(x1, x2)


_minimum = elementwise("minimum", scalar.minimum, *_CHOICE_RULES, takes=ANY)


def minimum(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The lesser of two values, or NaN if either is.

    >>> ts.minimum([1, 5], 3)
    Array([1, 3], dtype=int32)
    """
    return _minimum(x1, x2)


_fmax = elementwise("fmax", lambda a, b: select(is_nan(b) | (a > b) & ~is_nan(a), a, b), *_CHOICE_RULES, takes=ANY)


def fmax(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The greater of two values, ignoring a NaN.

    >>> ts.fmax([np.nan, -3], 0)
    Array([0., 0.], dtype=float32)
    """
    return _fmax(x1, x2)


_fmin = elementwise("fmin", lambda a, b: select(is_nan(b) | (a < b) & ~is_nan(a), a, b), *_CHOICE_RULES, takes=ANY)


def fmin(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The lesser of two values, ignoring a NaN.

    >>> ts.fmin([np.nan, -3], 0)
    Array([ 0., -3.], dtype=float32)
    """
    return _fmin(x1, x2)


_at_least = elementwise(
    "clip",
    scalar.maximum,
    lambda g, y, x, lo: logic.where(x < lo, 0, g),
    lambda g, y, x, lo: logic.where(x < lo, g, 0),
    takes=ANY,
)
_at_most = elementwise(
    "clip",
    scalar.minimum,
    lambda g, y, x, hi: logic.where(x > hi, 0, g),
    lambda g, y, x, hi: logic.where(x > hi, g, 0),
    takes=ANY,
)


def clip(
    x: ArrayLike, /, min: ArrayLike = None, max: ArrayLike = None, *, a_min: ArrayLike = None, a_max: ArrayLike = None
) -> Array:
    """The values brought within bounds, either of which may be None. NaN stays NaN.

    >>> ts.clip([-2, 0, 9], -1, 1)
    Array([-1,  0,  1], dtype=int32)
    """
    x = as_array(x, "clip").copy()
    min, max = a_min if min is None else min, a_max if max is None else max
    lowest, highest = dtypes.extremes(x.dtype) if x.dtype.kind in "iu" else (-math.inf, math.inf)
    if min is not None and not (type(min) is int and min <= lowest):
        x = _at_least(x, min)
    if max is not None and not (type(max) is int and max >= highest):
        x = _at_most(x, max)
    return x


_floor = elementwise("floor", partial(unary, "floor"), takes=ANY)


def floor(x: ArrayLike, /) -> Array:
    """The greatest whole number not above the value.

    >>> ts.floor([-1.5, 1.5])
    Array([-2.,  1.], dtype=float32)
    """
    return _floor(x)


_ceil = elementwise("ceil", partial(unary, "ceil"), takes=ANY)


def ceil(x: ArrayLike, /) -> Array:
    """The least whole number not below the value.

    >>> ts.ceil([-1.5, 1.5])
    Array([-1.,  2.], dtype=float32)
    """
    return _ceil(x)


_trunc = elementwise("trunc", partial(unary, "trunc"), takes=ANY)


def trunc(x: ArrayLike, /) -> Array:
    """The value without its fraction.

    >>> ts.trunc([-1.5, 1.5])
    Array([-1.,  1.], dtype=float32)
    """
    return _trunc(x)


_round = elementwise("round", partial(unary, "round"), takes=ANY)


def round(x: ArrayLike, /, decimals: int = 0) -> Array:
    """The nearest value with this many decimals. Ties go to the even one.

    >>> ts.round([0.5, 1.5, 2.6])
    Array([0., 2., 3.], dtype=float32)
    """
    x, decimals = as_array(x, "round"), shapes.integer("round", "decimals", decimals)
    if x.dtype.kind == "c":
        return complexes.by_plane(lambda plane: round(plane, decimals), x)
    if decimals == 0 or (decimals > 0 and x.dtype.kind != "f"):
        return _round(x)
    if x.dtype.kind != "f":
        return _round_integers(x, 10**-decimals)
    most, fraction_bits = (308, 52) if dtypes.is_wide(x.dtype) else (38, 23)
    wide, scale = cast(x, dtypes.floating(x.dtype)), 10.0 ** min(max(decimals, -decimals), most)
    scaled = wide * scale if decimals > 0 else wide / scale
    rounded = _round(scaled) / scale if decimals > 0 else _round(scaled) * scale
    return cast(logic.where(xp.abs(scaled) < 2**fraction_bits, rounded, wide), x.dtype)


def _round_integers(x: Array, unit: int) -> Array:
    if unit > dtypes.bounds(x.dtype)[1]:
        return xp.zeros_like(x)
    whole, rest = xp.divmod(x, unit)
    return (whole + (rest + (whole & 1) > unit // 2)) * unit
