"""Element-wise arithmetic."""

import math
import operator
from functools import partial

import numpy as np

import twinshade as ts
from twinshade.arrays import Array, ArrayLike, as_array
from twinshade.functions import complexes
from twinshade.functions.pointwise import ANY, NUMBERS, Function, elementwise
from twinshade.functions.promotion import cast, promote
from twinshade.gradients import gradient
from twinshade.ops import apply
from twinshade.shared import dtypes, maths, scalar, shapes
from twinshade.shared.dtypes import BOOL, COMPLEX64, FLOAT16, FLOAT32, INT8
from twinshade.shared.errors import ArgumentError
from twinshade.shared.ops import elementwise as ops
from twinshade.shared.simplify import is_nan, select, unary

__all__ = [
    "abs",
    "add",
    "ceil",
    "clip",
    "copysign",
    "divide",
    "divmod",
    "floor",
    "floor_divide",
    "fmax",
    "fmin",
    "fmod",
    "hypot",
    "maximum",
    "minimum",
    "multiply",
    "negative",
    "nextafter",
    "positive",
    "pow",
    "reciprocal",
    "remainder",
    "round",
    "rsqrt",
    "sign",
    "sqrt",
    "square",
    "subtract",
    "trunc",
]


def _as_int8(function: Function) -> Function:
    """How NumPy does arithmetic on bools that has no logical meaning."""
    return lambda *arrays: function(*(cast(x, INT8) for x in arrays))


_add = elementwise(
    "add", operator.add, lambda g, y, a, b: g, lambda g, y, a, b: g, takes=NUMBERS, on_bool=operator.or_, linear=True
)


def add(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The sum, which for bools is their `or`.

    >>> ts.add([1, 2], 10)
    Array([11, 12], dtype=int32)
    """
    return _add(x1, x2)


_subtract = elementwise(
    "subtract", operator.sub, lambda g, y, a, b: g, lambda g, y, a, b: -g, takes=NUMBERS, linear=True
)


def subtract(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The difference.

    >>> ts.subtract([1, 2], 10)
    Array([-9, -8], dtype=int32)
    """
    return _subtract(x1, x2)


_multiply = elementwise(
    "multiply",
    operator.mul,
    lambda g, y, a, b: g * b,
    lambda g, y, a, b: g * a,
    takes=NUMBERS,
    on_bool=operator.and_,
    on_complex=complexes.multiply,
)


def multiply(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The product, which for bools is their `and`.

    >>> ts.multiply([1, 2], 0.5)
    Array([0.5, 1. ], dtype=float32)
    """
    return _multiply(x1, x2)


_divide = elementwise(
    "divide", operator.truediv, lambda g, y, a, b: g / b, lambda g, y, a, b: -g * y / b, on_complex=complexes.divide
)


def divide(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The quotient, as a float.

    >>> ts.divide([1, 2], 4)
    Array([0.25, 0.5 ], dtype=float32)
    """
    return _divide(x1, x2)


_floor_divide = elementwise("floor_divide", scalar.floor_divide, takes=NUMBERS, on_bool=_as_int8(operator.floordiv))


def floor_divide(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The quotient rounded down. An integer divided by zero is 0.

    >>> ts.floor_divide([-7, 7], 2)
    Array([-4,  3], dtype=int32)
    """
    return _floor_divide(x1, x2)


_remainder = elementwise(
    "remainder",
    scalar.remainder,
    lambda g, y, a, b: g,
    lambda g, y, a, b: -g * (a // b),
    takes=NUMBERS,
    on_bool=_as_int8(operator.mod),
)


def remainder(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """What `floor_divide` leaves, with the sign of the divisor. It is exact for floats of any size.

    >>> ts.remainder([-7.5, 1e9], 3)
    Array([1.5, 1. ], dtype=float32)
    """
    return _remainder(x1, x2)


_fmod = elementwise(
    "fmod",
    scalar.truncated_remainder,
    lambda g, y, a, b: g,
    lambda g, y, a, b: -g * ts.round((a - y) / b),
    takes=NUMBERS,
)


def fmod(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The remainder with the sign of the dividend, as in C.

    >>> ts.fmod([-7, 7], 3)
    Array([-1,  1], dtype=int32)
    """
    return _fmod(x1, x2)


def divmod(x1: ArrayLike, x2: ArrayLike, /) -> tuple[Array, Array]:
    """`floor_divide` and `remainder` together.

    >>> ts.divmod(-7, 2)
    (Array(-4, dtype=int32), Array(1, dtype=int32))
    """
    return floor_divide(x1, x2), remainder(x1, x2)


_negative = elementwise("negative", operator.neg, lambda g, y, x: -g, takes=NUMBERS, linear=True)


def negative(x: ArrayLike, /) -> Array:
    """The value with its sign changed.

    >>> ts.negative([1, -2])
    Array([-1,  2], dtype=int32)
    """
    return _negative(x)


def positive(x: ArrayLike, /) -> Array:
    """A copy.

    >>> ts.positive([1, -2])
    Array([ 1, -2], dtype=int32)
    """
    return as_array(x, "positive").copy()


_abs = elementwise("abs", operator.abs, lambda g, y, x: g * sign(x), takes=ANY, on_complex=complexes.absolute)


def abs(x: ArrayLike, /) -> Array:
    """The magnitude, which is real for a complex array too.

    >>> ts.abs([-1, 2])
    Array([1, 2], dtype=int32)
    """
    return _abs(x)


_sign = elementwise("sign", scalar.sign, takes=NUMBERS, on_complex=complexes.sign)


def sign(x: ArrayLike, /) -> Array:
    """-1, 0 or 1, or NaN for NaN. A complex number is divided by its magnitude.

    >>> ts.sign([-3.0, 0.0, 2.0])
    Array([-1.,  0.,  1.], dtype=float32)
    """
    return _sign(x)


_copysign = elementwise("copysign", scalar.copysign, lambda g, y, a, b: g * sign(a) * sign(y), lambda g, y, a, b: None)


def copysign(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The magnitude of `x1` with the sign of `x2`.

    >>> ts.copysign([1, 2], [-0.0, 5])
    Array([-1.,  2.], dtype=float32)
    """
    return _copysign(x1, x2)


_NEIGHBOUR_RULES = (lambda g, y, a, b: g, lambda g, y, a, b: None)
_next_single = elementwise("nextafter", scalar.next_after, *_NEIGHBOUR_RULES)
_next_half = elementwise("nextafter", scalar.next_half_after, *_NEIGHBOUR_RULES)


def nextafter(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The float next to `x1` in the direction of `x2`.

    >>> ts.nextafter(1.0, 2.0)
    Array(1.0000001, dtype=float32)
    """
    x1, x2 = promote("nextafter", x1, x2, inexact=True)
    return (_next_half if x1.dtype is FLOAT16 else _next_single)(x1, x2)


_square = elementwise(
    "square",
    lambda x: x * x,
    lambda g, y, x: 2 * g * x,
    takes=NUMBERS,
    on_bool=_as_int8(lambda x: x),
    on_complex=lambda z: z * z,
)


def square(x: ArrayLike, /) -> Array:
    """The value times itself.

    >>> ts.square([-3, 4])
    Array([ 9, 16], dtype=int32)
    """
    return _square(x)


_reciprocal = elementwise("reciprocal", lambda x: 1 / x, lambda g, y, x: -g * y * y, on_complex=lambda z: 1 / z)


def reciprocal(x: ArrayLike, /) -> Array:
    """One over the value. Unlike NumPy's, it makes floats of integers.

    >>> ts.reciprocal([2, 4])
    Array([0.5 , 0.25], dtype=float32)
    """
    return _reciprocal(x)


_sqrt = elementwise("sqrt", maths.sqrt, lambda g, y, x: g / (2 * y), on_complex=complexes.sqrt)


def sqrt(x: ArrayLike, /) -> Array:
    """The square root, which is NaN for a negative real number.

    >>> ts.sqrt([4, 9])
    Array([2., 3.], dtype=float32)
    """
    return _sqrt(x)


_rsqrt = elementwise("rsqrt", maths.rsqrt, lambda g, y, x: -0.5 * g * y / x, on_complex=lambda z: 1 / sqrt(z))


def rsqrt(x: ArrayLike, /) -> Array:
    """One over the square root. NumPy has no such function.

    >>> ts.rsqrt([4, 16])
    Array([0.5 , 0.25], dtype=float32)
    """
    return _rsqrt(x)


_hypot = elementwise(
    "hypot",
    maths.hypot,
    lambda g, y, a, b: g * a / ts.where(y == 0, 1, y),
    lambda g, y, a, b: g * b / ts.where(y == 0, 1, y),
)


def hypot(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The length of the vector (x1, x2), without overflow in between.

    >>> ts.hypot(3, 4)
    Array(5., dtype=float32)
    """
    return _hypot(x1, x2)


_pow = elementwise(
    "pow",
    scalar.power,
    lambda g, y, a, b: g * b * a ** ts.where((b == 0) & (a == 0), 1, b - 1),
    lambda g, y, a, b: g * y * ts.log(ts.where(a == 0, 1, a)),
    takes=NUMBERS,
    on_bool=_as_int8(operator.pow),
    on_complex=complexes.power,
)
_MOST_MULTIPLIED = 16  # a larger exponent is a uniform, so that a loop over exponents compiles few programs


def pow(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1` to the power `x2`. Where NumPy refuses an array of negative integer exponents, the result is truncated.

    >>> ts.pow([-2.0, 0.0, 4.0], [3, 0, 0.5])
    Array([-8.,  1.,  2.], dtype=float32)
    """
    base, exponent = promote("pow", x1, x2)
    if not isinstance(x2, int | float | np.integer | np.floating) or base.dtype is BOOL:
        return _pow(base, exponent)
    if x2 < 0 and base.dtype.kind in "iu":
        raise ArgumentError(f"pow: integers cannot be raised to the negative power {x2}; make either one a float")
    if x2 in (0.5, -0.5):
        return sqrt(base) if x2 > 0 else rsqrt(base)
    if not (-_MOST_MULTIPLIED <= x2 <= _MOST_MULTIPLIED and x2 == int(x2)):
        return _pow(base, exponent)
    return complexes.whole_power(base, int(x2)) if base.dtype is COMPLEX64 else apply(ops.whole_power, base, int(x2))


@gradient(ops.whole_power)
def _whole_power_gradient(g: Array, y: Array, x: Array, exponent: int) -> Array | None:
    return g * exponent * x ** (exponent - 1) if exponent else None


def _share(g: Array, y: Array, own: Array, other: Array) -> Array:
    """The gradient of the operand that was chosen. A tie splits it."""
    return ts.where(own == y, ts.where(other == y, g / 2, g), 0)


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


_fmax = elementwise("fmax", lambda a, b: select(is_nan(b) | (a > b), a, b), *_CHOICE_RULES, takes=ANY)


def fmax(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The greater of two values, ignoring a NaN.

    >>> ts.fmax([np.nan, -3], 0)
    Array([0., 0.], dtype=float32)
    """
    return _fmax(x1, x2)


_fmin = elementwise("fmin", lambda a, b: select(is_nan(b) | (a < b), a, b), *_CHOICE_RULES, takes=ANY)


def fmin(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The lesser of two values, ignoring a NaN.

    >>> ts.fmin([np.nan, -3], 0)
    Array([ 0., -3.], dtype=float32)
    """
    return _fmin(x1, x2)


_at_least = elementwise(
    "clip",
    scalar.maximum,
    lambda g, y, x, lo: ts.where(x < lo, 0, g),
    lambda g, y, x, lo: ts.where(x < lo, g, 0),
    takes=ANY,
)
_at_most = elementwise(
    "clip",
    scalar.minimum,
    lambda g, y, x, hi: ts.where(x > hi, 0, g),
    lambda g, y, x, hi: ts.where(x > hi, g, 0),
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
    if x.dtype is COMPLEX64:
        return complexes.by_plane(lambda plane: round(plane, decimals), x)
    if decimals == 0 or (decimals > 0 and x.dtype.kind != "f"):
        return _round(x)
    if x.dtype.kind != "f":
        return _round_integers(x, 10**-decimals)
    wide, scale = cast(x, FLOAT32), 10.0 ** min(max(decimals, -decimals), 38)
    scaled = wide * scale if decimals > 0 else wide / scale
    rounded = _round(scaled) / scale if decimals > 0 else _round(scaled) * scale
    return cast(ts.where(abs(scaled) < 2**23, rounded, wide), x.dtype)


def _round_integers(x: Array, unit: int) -> Array:
    if unit > dtypes.bounds(x.dtype)[1]:
        return ts.zeros_like(x)
    whole, rest = divmod(x, unit)
    return (whole + (rest + (whole & 1) > unit // 2)) * unit
