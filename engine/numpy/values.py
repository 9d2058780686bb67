"""Functions of elements that are not ufuncs, and comparisons of whole arrays."""

import math
import operator
from typing import Any

import numpy as np

from twinshade.numpy.arrays import ndarray, xp
from twinshade.numpy.operands import NUMBERS, UNSET, array_of, common, holds_arrays, result, target, tiny, wrap
from twinshade.shared.errors import ArgumentError

__all__ = [
    "allclose",
    "angle",
    "around",
    "array_equal",
    "array_equiv",
    "clip",
    "fix",
    "isclose",
    "iscomplex",
    "isneginf",
    "isposinf",
    "isreal",
    "nan_to_num",
    "real_if_close",
    "round",
    "sinc",
]


def clip(
    a: Any,
    a_min: Any = UNSET,
    a_max: Any = UNSET,
    out: Any = None,
    *,
    min: Any = UNSET,
    max: Any = UNSET,
    **options: Any,
) -> Any:
    if (a_min is not UNSET or a_max is not UNSET) and (min is not UNSET or max is not UNSET):
        raise ArgumentError("clip: give either a_min and a_max, or min and max")
    a, low, high = array_of(a), min if a_min is UNSET else a_min, max if a_max is UNSET else a_max
    if a.dtype.kind in "iu":  # a Python integer beyond the dtype bounds nothing
        low = None if type(low) is int and low <= np.iinfo(a.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(a.dtype).max else high
    steps = [(f, x) for f, x in ((xp.maximum, low), (xp.minimum, high)) if x is not None and x is not UNSET]
    if len(steps) == 2:
        a, low, high = map(wrap, common(a, low, high, weak=True))
        return xp.minimum(xp.maximum(a, low), high, out=out, **options)
    return steps[0][0](a, steps[0][1], out=out, **options) if steps else xp.positive(a, out=out, **options)


def round(a: Any, decimals: int = 0, out: Any = None) -> Any:
    if isinstance(a, int | float | complex | np.number) and out is None:
        return np.round(a, decimals)
    a, decimals = array_of(a), operator.index(decimals)
    dtype, scale = np.round(tiny(a), np.sign(decimals)).dtype, 10.0 ** abs(decimals)
    if a.dtype.kind == "c":
        found = a.copy("K") if a.ndim else xp.array(a)
        found.real, found.imag = round(a.real, decimals), round(a.imag, decimals)
    elif a.dtype.kind in "iu" and decimals >= 0:
        found = a
    else:
        found = xp.rint(a * scale) / scale if decimals > 0 else xp.rint(a / scale) * scale if decimals else xp.rint(a)
    return result(found.astype(dtype), out)


around = round


def fix(x: Any, out: Any = None) -> Any:
    return xp.trunc(x, out=out)


def angle(z: Any, deg: bool = False) -> Any:
    z = array_of(z)
    radians = xp.arctan2(z.imag if z.dtype.kind == "c" else 0, z.real)
    return radians * (180 / math.pi) if deg else radians


def sinc(x: Any) -> Any:
    turns = math.pi * array_of(x)
    turns = xp.where(turns == 0, float(np.finfo(turns.dtype).eps), turns)
    return xp.sin(turns) / turns


def nan_to_num(x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = xp.array(x) if copy else target("nan_to_num", x)
    for part in [x.real, x.imag] if x.dtype.kind == "c" else [x] if x.dtype.kind == "f" else []:
        most = np.finfo(part.dtype).max
        others = [nan, most if posinf is None else posinf, -most if neginf is None else neginf]
        part[...] = xp.select([xp.isnan(part), isposinf(part), isneginf(part)], others, part)
    return result(x)


def isposinf(x: Any, out: Any = None) -> Any:
    return xp.logical_and(xp.isinf(x), ~xp.signbit(x), out=out)


def isneginf(x: Any, out: Any = None) -> Any:
    return xp.logical_and(xp.isinf(x), xp.signbit(x), out=out)


def isreal(x: Any) -> Any:
    return xp.imag(x) == 0


def iscomplex(x: Any) -> Any:
    return xp.imag(x) != 0


def real_if_close(a: Any, tol: Any = 100) -> ndarray:
    a = array_of(a)
    is_close = a.dtype.kind == "c" and xp.all(abs(a.imag) < (tol * np.finfo(a.dtype).eps if tol > 1 else tol))
    return a.real if is_close else a


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b, rtol, atol = (x if type(x) in NUMBERS else array_of(x) for x in (a, b, rtol, atol))
    b = float(b) if type(b) is int else b if type(b) in NUMBERS else b.astype(np.result_type(b.dtype, 1.0))
    found = xp.less_equal(abs(a - b), atol + rtol * abs(b)) & xp.isfinite(b) | xp.equal(a, b)
    return found | xp.isnan(a) & xp.isnan(b) if equal_nan else found


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> bool:
    return bool(xp.all(isclose(a, b, rtol, atol, equal_nan)))


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    if not holds_arrays((a1, a2)):
        return np.array_equal(a1, a2, equal_nan)
    try:
        if xp.shape(a1) != xp.shape(a2):  # first, since one may be None
            return False
    except ValueError:  # or ragged
        return False
    a, b = array_of(a1), array_of(a2)
    return bool(xp.all((a == b) | xp.isnan(a) & xp.isnan(b) if equal_nan else a == b))


def array_equiv(a1: Any, a2: Any) -> bool:
    a, b = array_of(a1), array_of(a2)
    fits = all(m == n or 1 in (m, n) for m, n in zip(a.shape[::-1], b.shape[::-1], strict=False))
    return fits and bool(xp.all(a == b))
