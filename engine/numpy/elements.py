"""The ufuncs. Most are the engine's function of the same name; the rest are written here from those."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.functions.promotion import promote
from twinshade.numpy.operands import require
from twinshade.numpy.ufuncs import ufunc
from twinshade.shared import dtypes
from twinshade.shared.dtypes import BOOL, FLOAT16, FLOAT32, INT32, UINT8
from twinshade.shared.errors import ArgumentError, ShapeError

Function = Callable[..., Any]

_SAME = """
absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and bitwise_or bitwise_xor cbrt copysign cos
cosh deg2rad degrees divide divmod equal exp exp2 expm1 fabs floor_divide fmod hypot invert isfinite isinf isnan
left_shift log log10 log1p log2 logaddexp logical_and logical_not logical_or logical_xor multiply negative nextafter
not_equal positive rad2deg radians remainder right_shift rint sign signbit sin sinh sqrt square subtract tan tanh
"""


def _for(kinds: str, special: Function, general: Function) -> Function:
    """`special` for operands of some kinds of dtype, and else `general`."""

    def function(*operands: Any) -> Any:
        kind = next(x for x in operands if type(x) is Array).dtype.kind
        return special(*promote("ufunc", *operands)) if kind in kinds else general(*operands)

    return function


def _promoted(function: Function) -> Function:
    """For one that needs arrays, where an operand may be a Python number."""
    return lambda *operands: function(*promote("ufunc", *operands))


def _in_order(strict: Function, last: Function) -> Function:
    """Complex numbers compare by their real parts, and then by their imaginary ones."""

    def compare(a: Array, b: Array) -> Array:
        is_decided = strict(a.real, b.real) & ~ts.isnan(a.imag) & ~ts.isnan(b.imag)
        return is_decided | ((a.real == b.real) & last(a.imag, b.imag))

    return _for("c", compare, last)


_less_equal, _greater_equal = _in_order(ts.less, ts.less_equal), _in_order(ts.greater, ts.greater_equal)


def _extreme(wins: Function, general: Function, keeps_nan: bool) -> Function:
    return _for("c", lambda a, b: ts.where(wins(a, b) | ts.isnan(a if keeps_nan else b), a, b), general)


def _power(base: Any, exponent: Any) -> Array:
    if type(exponent) is Array and exponent.dtype.kind == "i":
        require(exponent >= 0, ArgumentError, "Integers to negative integer powers are not allowed.")
    return ts.pow(base, exponent)


def _gcd(a: Array, b: Array) -> Array:
    """Euclid's steps, of which numbers of n bits need fewer than 1.5 n."""
    unsigned = dtypes.exact(np.dtype(f"u{a.itemsize}"))
    start = tuple(ts.abs(x).astype(unsigned) for x in ts.broadcast_arrays(a, b))

    def step(_: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
        return ts.where(pair[1] == 0, *pair), pair[0] % pair[1]

    return ts.fori_loop(0, 12 * a.itemsize, step, start)[0].astype(a.dtype)


def _two_to(exponent: Array, dtype: Any) -> Array:
    """For the exponents of normal numbers."""
    info = np.finfo(dtype)
    return ((exponent + (info.maxexp - 1)).astype(dtypes.signed(dtype)) << info.nmant).view(dtype)


def _ldexp(x: Array, exponent: Array) -> Array:
    x = x.astype(dtypes.floating(x.dtype))
    most = np.finfo(x.dtype).maxexp - 2
    rest = ts.clip(exponent, -3 * most, 3 * most).astype(INT32)
    third = rest // 3
    return x * _two_to(third, x.dtype) * _two_to(third, x.dtype) * _two_to(ts.minimum(rest - 2 * third, most), x.dtype)


def _frexp(x: Array) -> tuple[Array, Array]:
    x = x.astype(FLOAT32) if x.dtype is FLOAT16 else x
    info = np.finfo(x.dtype)
    is_small = ts.abs(x) < float(info.smallest_normal)
    bits = ts.abs(ts.where(is_small, x * 2.0**64, x)).view(dtypes.signed(x.dtype))
    exponent = (bits >> info.nmant).astype(INT32) - (info.maxexp - 2) - 64 * is_small
    exponent = ts.where(ts.isfinite(x) & (x != 0), exponent, 0)
    return _ldexp(x, -exponent), exponent


def _bitwise_count(x: Array) -> Array:
    places = ts.arange(8 * x.itemsize).astype(x.dtype)
    return ts.sum(((ts.abs(x)[..., None] >> places) & 1).astype(UINT8), -1)


def _logaddexp2(a: Array, b: Array) -> Array:
    return ts.where(a == b, a + 1, ts.maximum(a, b) + ts.log1p(ts.exp2(-ts.abs(a - b))) / math.log(2))


def _spacing(x: Array) -> Array:
    away = ts.where((x < 0) & (x.dtype is not FLOAT16), -math.inf, math.inf).astype(x.dtype)
    return ts.where(ts.isinf(x), math.nan, ts.nextafter(x, away) - x)


def _vecdot(a: Array, b: Array, axis: int = -1, keepdims: bool = False) -> Array:
    a, b = (ts.moveaxis(x, normalize_axis_index(axis, x.ndim), -1) for x in (a, b))
    if a.shape[-1] != b.shape[-1]:
        raise ShapeError(f"vecdot: the vectors' lengths differ, {a.shape[-1]} and {b.shape[-1]}")
    found = _matmul(_conjugate(a)[..., None, :], b[..., None])[..., 0, 0]
    return ts.expand_dims(found, axis) if keepdims else found


def _matmul(a: Any, b: Any) -> Array:
    a, b = promote("matmul", a, b)
    return ts.matmul(a.astype(INT32), b.astype(INT32)) != 0 if a.dtype is BOOL else ts.matmul(a, b)


_conjugate = _for("c", ts.conj, ts.copy)
_FUNCTIONS: dict[str, Function] = {name: getattr(ts, name) for name in _SAME.split()} | {
    "bitwise_count": _bitwise_count,
    "ceil": _for("f", ts.ceil, ts.copy),
    "conjugate": _conjugate,
    "float_power": ts.pow,
    "floor": _for("f", ts.floor, ts.copy),
    "fmax": _extreme(_greater_equal, ts.fmax, keeps_nan=False),
    "fmin": _extreme(_less_equal, ts.fmin, keeps_nan=False),
    "frexp": _frexp,
    "gcd": _promoted(_gcd),
    "greater": _in_order(ts.greater, ts.greater),
    "greater_equal": _greater_equal,
    "heaviside": _promoted(lambda x, h: ts.where(x == 0, h, ts.where(ts.isnan(x), x, x > 0))),
    "lcm": _promoted(lambda a, b: ts.abs(a) // _gcd(a, b) * ts.abs(b)),
    "ldexp": _ldexp,
    "less": _in_order(ts.less, ts.less),
    "less_equal": _less_equal,
    "logaddexp2": _promoted(_logaddexp2),
    "matmul": _matmul,
    "matvec": lambda a, b: _matmul(a, b[..., None])[..., 0],
    "maximum": _extreme(_greater_equal, ts.maximum, keeps_nan=True),
    "minimum": _extreme(_less_equal, ts.minimum, keeps_nan=True),
    "modf": lambda x: (ts.copysign(ts.where(ts.isinf(x), 0, x - ts.trunc(x)), x), ts.trunc(x)),
    "power": _power,
    "reciprocal": _for("iu", lambda x: ts.where(ts.abs(x) == 1, x, 0), ts.reciprocal),
    "spacing": _spacing,
    "trunc": _for("f", ts.trunc, ts.copy),
    "vecdot": _vecdot,
    "vecmat": lambda a, b: _matmul(_conjugate(a)[..., None, :], b)[..., 0, :],
}

_MADE = {getattr(np, name): ufunc(getattr(np, name), f) for name, f in _FUNCTIONS.items() if hasattr(np, name)}
UFUNCS = {name: _MADE[own] for name, own in vars(np).items() if isinstance(own, np.ufunc) and own in _MADE}
