"""Exponentials, logarithms, and the circular and hyperbolic functions. Integers become float32."""

import math

from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.functions import arithmetic, bounding, comparisons, complex_maths, logic
from twinshade.functions.pointwise import Function, elementwise
from twinshade.functions.promotion import cast, promote
from twinshade.shared.dtypes import FLOAT16, FLOAT32, is_wide
from twinshade.shared.expressions import maths

__all__ = [
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "cbrt",
    "cos",
    "cosh",
    "deg2rad",
    "erf",
    "exp",
    "exp2",
    "expm1",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "rad2deg",
    "sin",
    "sinc",
    "sinh",
    "tan",
    "tanh",
]


_exp = elementwise("exp", maths.exp, lambda g, y, x: g * y, on_complex=complex_maths.exp)


def exp(x: ArrayLike, /) -> Array:
    """e to the power x.

    >>> ts.exp([0, 1]).round(3)
    Array([1.   , 2.718], dtype=float32)
    """
    return _exp(x)


_exp2 = elementwise("exp2", maths.exp2, lambda g, y, x: g * y * math.log(2), on_complex=lambda z: exp(z * math.log(2)))


def exp2(x: ArrayLike, /) -> Array:
    """2 to the power x.

    >>> ts.exp2([-1, 3]).round(3)
    Array([0.5, 8. ], dtype=float32)
    """
    return _exp2(x)


_expm1 = elementwise("expm1", maths.expm1, lambda g, y, x: g * exp(x), on_complex=complex_maths.expm1)


def expm1(x: ArrayLike, /) -> Array:
    """exp(x) - 1, accurate for small x.

    >>> ts.expm1([0, 1]).round(3)
    Array([0.   , 1.718], dtype=float32)
    """
    return _expm1(x)


_log = elementwise("log", maths.log, lambda g, y, x: g / x, on_complex=complex_maths.log)


def log(x: ArrayLike, /) -> Array:
    """The natural logarithm.

    >>> ts.log([0, 1, 10]).round(3)
    Array([ -inf, 0.   , 2.303], dtype=float32)
    """
    return _log(x)


_log1p = elementwise("log1p", maths.log1p, lambda g, y, x: g / (1 + x), on_complex=complex_maths.log1p)


def log1p(x: ArrayLike, /) -> Array:
    """log(1 + x), accurate for small x.

    >>> ts.log1p([0, 1]).round(3)
    Array([0.   , 0.693], dtype=float32)
    """
    return _log1p(x)


_log2 = elementwise("log2", maths.log2, lambda g, y, x: g / (x * math.log(2)), on_complex=complex_maths.log_to_base(2))


def log2(x: ArrayLike, /) -> Array:
    """The logarithm to base 2.

    >>> ts.log2([0.5, 8]).round(3)
    Array([-1.,  3.], dtype=float32)
    """
    return _log2(x)


_log10 = elementwise(
    "log10", maths.log10, lambda g, y, x: g / (x * math.log(10)), on_complex=complex_maths.log_to_base(10)
)


def log10(x: ArrayLike, /) -> Array:
    """The logarithm to base 10.

    >>> ts.log10([0.1, 1000]).round(3)
    Array([-1.,  3.], dtype=float32)
    """
    return _log10(x)


# The sigmoid, with a slope taken from its argument, which keeps its digits in both tails.
logistic: Function = elementwise("logistic", maths.sigmoid, lambda g, y, x: g * logistic(x) * logistic(-x))


def _share(own: Array, other: Array) -> Array:
    """The part of exp(own) + exp(other) that is the first. Their logarithm is too coarse to tell when it is large."""
    return logistic(logic.where(comparisons.isinf(own) & (own == other), 0, own - other))


_logaddexp = elementwise(
    "logaddexp", maths.logaddexp, lambda g, y, a, b: g * _share(a, b), lambda g, y, a, b: g * _share(b, a)
)


def logaddexp(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """log(exp(x1) + exp(x2)), without overflow.

    >>> ts.logaddexp(1000, 1000).round(2)
    Array(1000.69, dtype=float32)
    """
    return _logaddexp(x1, x2)


_erf = elementwise("erf", maths.erf, lambda g, y, x: g * (2 / math.sqrt(math.pi)) * exp(-x * x))


def erf(x: ArrayLike, /) -> Array:
    """The error function, as in `scipy.special`.

    >>> ts.erf([0, 1]).round(3)
    Array([0.   , 0.843], dtype=float32)
    """
    return _erf(x)


_sin = elementwise("sin", maths.sin, lambda g, y, x: g * cos(x), on_complex=complex_maths.sin)


def sin(x: ArrayLike, /) -> Array:
    """The sine of an angle in radians, of any size.

    >>> ts.sin([1, 3e8]).round(3)
    Array([ 0.841, -0.44 ], dtype=float32)
    """
    return _sin(x)


_cos = elementwise("cos", maths.cos, lambda g, y, x: -g * sin(x), on_complex=complex_maths.cos)


def cos(x: ArrayLike, /) -> Array:
    """The cosine of an angle in radians, of any size.

    >>> ts.cos([0, 1]).round(3)
    Array([1.  , 0.54], dtype=float32)
    """
    return _cos(x)


_tan = elementwise("tan", maths.tan, lambda g, y, x: g * (1 + y * y), on_complex=complex_maths.tan)


def tan(x: ArrayLike, /) -> Array:
    """The tangent of an angle in radians, of any size.

    >>> ts.tan([0, 1]).round(3)
    Array([0.   , 1.557], dtype=float32)
    """
    return _tan(x)


# 1 - x². As a product it keeps its digits near ±1, but the product's own gradient would cancel near 0.
_one_less_square = elementwise("one_less_square", lambda x: (1 - x) * (1 + x), lambda g, y, x: -2 * g * x)

_asin = elementwise(
    "asin", maths.asin, lambda g, y, x: g * arithmetic.rsqrt(_one_less_square(x)), on_complex=complex_maths.asin
)


def asin(x: ArrayLike, /) -> Array:
    """The inverse sine, between -π/2 and π/2.

    >>> ts.asin([0, 1]).round(3)
    Array([0.   , 1.571], dtype=float32)
    """
    return _asin(x)


_acos = elementwise(
    "acos", maths.acos, lambda g, y, x: -g * arithmetic.rsqrt(_one_less_square(x)), on_complex=complex_maths.acos
)


def acos(x: ArrayLike, /) -> Array:
    """The inverse cosine, between 0 and π.

    >>> ts.acos([-1, 1]).round(3)
    Array([3.142, 0.   ], dtype=float32)
    """
    return _acos(x)


_atan = elementwise("atan", maths.atan, lambda g, y, x: g / (1 + x * x), on_complex=complex_maths.atan)


def atan(x: ArrayLike, /) -> Array:
    """The inverse tangent, between -π/2 and π/2.

    >>> ts.atan([0, 1]).round(3)
    Array([0.   , 0.785], dtype=float32)
    """
    return _atan(x)


def _over_squared_radius(x: Array, a: Array, b: Array) -> Array:
    """x / (a² + b²), without the squares, which may leave the range. It is 0 at the origin."""
    radius = arithmetic.hypot(a, b)
    return arithmetic.over_length(arithmetic.over_length(x, radius), radius)


_atan2 = elementwise(
    "atan2",
    maths.atan2,
    lambda g, y, a, b: g * _over_squared_radius(b, a, b),
    lambda g, y, a, b: -g * _over_squared_radius(a, a, b),
)


def atan2(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The angle of the point (x2, x1), between -π and π.

    >>> ts.atan2([0, 1], [0, -1]).round(3)
    Array([0.   , 2.356], dtype=float32)
    """
    return _atan2(x1, x2)


_sinh = elementwise("sinh", maths.sinh, lambda g, y, x: g * cosh(x), on_complex=complex_maths.sinh)


def sinh(x: ArrayLike, /) -> Array:
    """The hyperbolic sine.

    >>> ts.sinh([0, 1]).round(3)
    Array([0.   , 1.175], dtype=float32)
    """
    return _sinh(x)


_cosh = elementwise("cosh", maths.cosh, lambda g, y, x: g * sinh(x), on_complex=complex_maths.cosh)


def cosh(x: ArrayLike, /) -> Array:
    """The hyperbolic cosine.

    >>> ts.cosh([0, 1]).round(3)
    Array([1.   , 1.543], dtype=float32)
    """
    return _cosh(x)


_tanh = elementwise("tanh", maths.tanh, lambda g, y, x: g * (1 - y * y), on_complex=complex_maths.tanh)


def tanh(x: ArrayLike, /) -> Array:
    """The hyperbolic tangent.

    >>> ts.tanh([1, -200]).round(3)
    Array([ 0.762, -1.   ], dtype=float32)
    """
    return _tanh(x)


_asinh = elementwise("asinh", maths.asinh, lambda g, y, x: g / arithmetic.hypot(x, 1), on_complex=complex_maths.asinh)


def asinh(x: ArrayLike, /) -> Array:
    """The inverse hyperbolic sine.

    >>> ts.asinh([0, 1]).round(3)
    Array([0.   , 0.881], dtype=float32)
    """
    return _asinh(x)


_acosh = elementwise(
    "acosh",
    maths.acosh,
    lambda g, y, x: g * arithmetic.rsqrt(x - 1) * arithmetic.rsqrt(x + 1),
    on_complex=complex_maths.acosh,
)


def acosh(x: ArrayLike, /) -> Array:
    """The inverse hyperbolic cosine.

    >>> ts.acosh([1, 2]).round(3)
    Array([0.   , 1.317], dtype=float32)
    """
    return _acosh(x)


_atanh = elementwise("atanh", maths.atanh, lambda g, y, x: g / _one_less_square(x), on_complex=complex_maths.atanh)


def atanh(x: ArrayLike, /) -> Array:
    """The inverse hyperbolic tangent.

    >>> ts.atanh([0.5, 1]).round(3)
    Array([0.549,   inf], dtype=float32)
    """
    return _atanh(x)


def deg2rad(x: ArrayLike, /) -> Array:
    """Degrees as radians.

    >>> ts.deg2rad(180).round(3)
    Array(3.142, dtype=float32)
    """
    return as_array(x, "deg2rad") * (math.pi / 180)


def rad2deg(x: ArrayLike, /) -> Array:
    """Radians as degrees.

    >>> ts.rad2deg(np.pi).round(3)
    Array(180., dtype=float32)
    """
    return as_array(x, "rad2deg") * (180 / math.pi)


_cbrt = elementwise("cbrt", maths.cbrt, lambda g, y, x: g / (3 * y * y))


def cbrt(x: ArrayLike, /) -> Array:
    """The real cube root.

    >>> ts.cbrt([-8, 27]).round(3)
    Array([-2.,  3.], dtype=float32)
    """
    return _cbrt(x)


_SINC_SERIES = [(-(math.pi**2)) ** n / math.factorial(2 * n + 1) for n in range(12)]  # in x², for |x| below 1/2


def sinc(x: ArrayLike, /) -> Array:
    """sin(πx) / πx, which is 1 at 0.

    >>> ts.sinc([0, 0.5]).round(3)
    Array([1.   , 0.637], dtype=float32)
    """
    (given,) = promote("sinc", x, inexact=True)
    x = cast(given, FLOAT32) if given.dtype is FLOAT16 else given
    is_near = abs(x) < 0.5  # where the derivatives of the quotient cancel
    square, away = arithmetic.square(logic.where(is_near, x, 0)), logic.where(is_near, 1, x)
    terms = _SINC_SERIES if is_wide(x.dtype) else _SINC_SERIES[:8]
    series = terms[-1] * square
    for coefficient in terms[-2:0:-1]:
        series = (series + coefficient) * square
    whole = bounding.round(away.real)  # taken out first, since rounding a large πx loses the angle
    sine = sin((away - whole) * math.pi)
    sine = logic.where(bounding.floor(whole / 2) * 2 == whole, sine, -sine)
    return cast(logic.where(is_near, 1 + series, sine / math.pi / away), given.dtype)
