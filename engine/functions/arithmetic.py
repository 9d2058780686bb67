"""Element-wise arithmetic."""

import operator

import numpy as np

from twinshade import functions as xp  # for the families that build on this one
from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.gradients import gradient
from twinshade.core.ops import apply
from twinshade.functions import bounding, complex_maths, logic
from twinshade.functions.pointwise import ANY, NUMBERS, Function, elementwise
from twinshade.functions.promotion import cast, promote
from twinshade.shared.dtypes import BOOL, FLOAT16, FLOAT64, INT8
from twinshade.shared.errors import ArgumentError
from twinshade.shared.expressions import maths, scalar
from twinshade.shared.expressions.simplify import select
from twinshade.shared.ops import elementwise as ops

__all__ = [
    "abs",
    "add",
    "copysign",
    "divide",
    "divmod",
    "floor_divide",
    "fmod",
    "hypot",
    "multiply",
    "negative",
    "nextafter",
    "positive",
    "pow",
    "reciprocal",
    "remainder",
    "rsqrt",
    "sign",
    "sqrt",
    "square",
    "subtract",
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
    on_complex=complex_maths.multiply,
)


def multiply(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The product, which for bools is their `and`.

    >>> ts.multiply([1, 2], 0.5)
    Array([0.5, 1. ], dtype=float32)
    """
    return _multiply(x1, x2)


_divide = elementwise(
    "divide", scalar.divide, lambda g, y, a, b: g / b, lambda g, y, a, b: -g * y / b, on_complex=complex_maths.divide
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
    lambda g, y, a, b: -g * bounding.round((a - y) / b),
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


_abs = elementwise("abs", operator.abs, lambda g, y, x: g * sign(x), takes=ANY, on_complex=complex_maths.absolute)


def abs(x: ArrayLike, /) -> Array:
    """The magnitude, which is real for a complex array too.

    >>> ts.abs([-1, 2])
    Array([1, 2], dtype=int32)
    """
    return _abs(x)


_sign = elementwise("sign", scalar.sign, takes=NUMBERS, on_complex=complex_maths.sign)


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


_sqrt = elementwise("sqrt", maths.sqrt, lambda g, y, x: g / (2 * y), on_complex=complex_maths.sqrt)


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


# A quotient that is 0, with derivatives of 0, where the length is. That is the rule at a length's corner.
over_length: Function = elementwise(
    "over_length",
    lambda x, length: select(length == 0, 0, scalar.divide(x, length)),
    lambda g, y, x, length: over_length(g, length),
    lambda g, y, x, length: -over_length(g * y, length),
)
_hypot = elementwise(
    "hypot", maths.hypot, lambda g, y, a, b: g * over_length(a, y), lambda g, y, a, b: g * over_length(b, y)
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
    lambda g, y, a, b: g * b * a ** logic.where((b == 0) & (a == 0), 1, b - 1),
    lambda g, y, a, b: g * y * xp.log(logic.where(a == 0, 1, a)),
    takes=NUMBERS,
    on_bool=_as_int8(operator.pow),
    on_complex=complex_maths.power,
)
_MOST_MULTIPLIED = 16  # a larger exponent is a uniform, so that a loop over exponents compiles few programs
_WITHIN_FOUR_UNITS = (-2, -1, 0, 1, 2, 3, 4)  # the powers of a float64 that products give so closely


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
    if base.dtype is FLOAT64 and x2 not in _WITHIN_FOUR_UNITS:
        return _pow(base, exponent)
    if x2 in (1.5, -1.5, 2.5, -2.5) and base.dtype.kind == "f":  # as in forces, and in their gradients
        return apply(ops.half_power, base, int(2 * x2))
    if not (-_MOST_MULTIPLIED <= x2 <= _MOST_MULTIPLIED and x2 == int(x2)):
        return _pow(base, exponent)
    return complex_maths.whole_power(base, int(x2)) if base.dtype.kind == "c" else apply(ops.whole_power, base, int(x2))


@gradient(ops.half_power)
def _half_power_gradient(g: Array, y: Array, x: Array, halves: int) -> Array:
    return g * (halves / 2) * x ** (halves / 2 - 1)


@gradient(ops.whole_power)
def _whole_power_gradient(g: Array, y: Array, x: Array, exponent: int) -> Array | None:
    return g * exponent * x ** (exponent - 1) if exponent else None
