"""Comparisons, tests of values, logic, bits, and choosing by a condition."""

import math
import operator
from typing import Any

import twinshade as ts
from twinshade.arrays import Array, ArrayLike, as_array
from twinshade.functions.pointwise import ANY, BITS, INTEGERS, Function, elementwise
from twinshade.functions.promotion import WEAK, cast, promote
from twinshade.gradients import gradient
from twinshade.ops import apply
from twinshade.shared import dtypes, scalar
from twinshade.shared.dtypes import BOOL, UINT32
from twinshade.shared.errors import ArgumentError
from twinshade.shared.ops import elementwise as ops
from twinshade.shared.simplify import is_nan, select

__all__ = [
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "equal",
    "greater",
    "greater_equal",
    "isfinite",
    "isinf",
    "isnan",
    "less",
    "less_equal",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "not_equal",
    "signbit",
    "where",
]


def _comparison(name: str, compare: Any, on_complex: Function | None = None) -> Function:
    """Integers compare by value, even where no 32-bit dtype holds both sides."""
    plain = elementwise(name, compare, takes=ANY, on_complex=on_complex)
    mixed = ops.pointwise(
        name,
        lambda a, b: select(
            a < 0, compare(0, 1), select(b < 0, compare(1, 0), compare(a.astype(UINT32), b.astype(UINT32)))
        ),
    )

    def function(x1: ArrayLike, x2: ArrayLike) -> Array:
        a, b = (x if type(x) in WEAK else as_array(x, name) for x in (x1, x2))
        if type(a) is type(b) is Array and UINT32 in (a.dtype, b.dtype) and "i" in (a.dtype.kind, b.dtype.kind):
            return apply(mixed, a, b)
        return plain(_within_reach(a, b), _within_reach(b, a))

    return function


def _within_reach(x: Any, other: Any) -> Any:
    """A Python integer beyond the other side's dtype compares as an infinity does."""
    if type(x) is int and type(other) is Array and other.dtype.kind in "iu":
        lo, hi = dtypes.bounds(other.dtype)
        return -math.inf if x < lo else math.inf if x > hi else x
    return x


_equal = _comparison("equal", operator.eq, lambda a, b: (a.real == b.real) & (a.imag == b.imag))


def equal(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Whether the values are equal. NaN equals nothing.

    >>> ts.equal([1, 2, 3], 2)
    Array([False,  True, False], dtype=bool)
    """
    return _equal(x1, x2)


_not_equal = _comparison("not_equal", operator.ne, lambda a, b: ~equal(a, b))


def not_equal(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Whether the values differ. NaN differs from everything.

    >>> ts.not_equal([1, 2, 3], 2)
    Array([ True, False,  True], dtype=bool)
    """
    return _not_equal(x1, x2)


_less = _comparison("less", operator.lt)


def less(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Whether x1 < x2.

    >>> ts.less([1, 2, 3], 2)
    Array([ True, False, False], dtype=bool)
    """
    return _less(x1, x2)


_less_equal = _comparison("less_equal", operator.le)


def less_equal(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Whether x1 <= x2.

    >>> ts.less_equal([1, 2, 3], 2)
    Array([ True,  True, False], dtype=bool)
    """
    return _less_equal(x1, x2)


_greater = _comparison("greater", operator.gt)


def greater(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Whether x1 > x2.

    >>> ts.greater([1, 2, 3], 2)
    Array([False, False,  True], dtype=bool)
    """
    return _greater(x1, x2)


_greater_equal = _comparison("greater_equal", operator.ge)


def greater_equal(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Whether x1 >= x2.

    >>> ts.greater_equal([1, 2, 3], 2)
    Array([False,  True,  True], dtype=bool)
    """
    return _greater_equal(x1, x2)


_isnan = elementwise("isnan", is_nan, takes=ANY, on_complex=lambda z: isnan(z.real) | isnan(z.imag))


def isnan(x: ArrayLike, /) -> Array:
    """Whether the value, or either of its parts, is NaN.

    >>> ts.isnan([1, np.nan])
    Array([False,  True], dtype=bool)
    """
    return _isnan(x)


_isinf = elementwise("isinf", scalar.is_inf, takes=ANY, on_complex=lambda z: isinf(z.real) | isinf(z.imag))


def isinf(x: ArrayLike, /) -> Array:
    """Whether the value, or either of its parts, is infinite.

    >>> ts.isinf([1, -np.inf])
    Array([False,  True], dtype=bool)
    """
    return _isinf(x)


_isfinite = elementwise(
    "isfinite", scalar.is_finite, takes=ANY, on_complex=lambda z: isfinite(z.real) & isfinite(z.imag)
)


def isfinite(x: ArrayLike, /) -> Array:
    """Whether the value is neither infinite nor NaN.

    >>> ts.isfinite([1, np.inf, np.nan])
    Array([ True, False, False], dtype=bool)
    """
    return _isfinite(x)


_signbit = elementwise("signbit", scalar.signbit, takes=ANY)


def signbit(x: ArrayLike, /) -> Array:
    """Whether the sign is negative, as that of -0.0 is.

    >>> ts.signbit([-0.0, 0.0])
    Array([ True, False], dtype=bool)
    """
    return _signbit(x)


_bitwise_and = elementwise("bitwise_and", operator.and_, takes=BITS)


def bitwise_and(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The bits set in both.

    >>> ts.bitwise_and(12, 10)
    Array(8, dtype=int32)
    """
    return _bitwise_and(x1, x2)


_bitwise_or = elementwise("bitwise_or", operator.or_, takes=BITS)


def bitwise_or(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The bits set in either.

    >>> ts.bitwise_or(12, 10)
    Array(14, dtype=int32)
    """
    return _bitwise_or(x1, x2)


_bitwise_xor = elementwise("bitwise_xor", operator.xor, takes=BITS)


def bitwise_xor(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The bits set in just one.

    >>> ts.bitwise_xor(12, 10)
    Array(6, dtype=int32)
    """
    return _bitwise_xor(x1, x2)


_bitwise_invert = elementwise("bitwise_invert", operator.invert, takes=BITS)


def bitwise_invert(x: ArrayLike, /) -> Array:
    """Every bit flipped.

    >>> ts.bitwise_invert([0, 5])
    Array([-1, -6], dtype=int32)
    """
    return _bitwise_invert(x)


_bitwise_left_shift = elementwise("bitwise_left_shift", scalar.shift_left, takes=INTEGERS)


def bitwise_left_shift(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The bits of `x1` moved up by `x2` places.

    >>> ts.bitwise_left_shift(1, [3, 32])
    Array([8, 0], dtype=int32)
    """
    return _bitwise_left_shift(x1, x2)


_bitwise_right_shift = elementwise("bitwise_right_shift", scalar.shift_right, takes=INTEGERS)


def bitwise_right_shift(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The bits of `x1` moved down by `x2` places, keeping the sign.

    >>> ts.bitwise_right_shift([-8, 8], 2)
    Array([-2,  2], dtype=int32)
    """
    return _bitwise_right_shift(x1, x2)


def _truth(op: str, x: ArrayLike) -> Array:
    return cast(as_array(x, op, BOOL), BOOL)


def logical_and(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Whether both values are nonzero.

    >>> ts.logical_and([0, 1, 2], [0, 0, 3])
    Array([False, False,  True], dtype=bool)
    """
    return _bitwise_and(_truth("logical_and", x1), _truth("logical_and", x2))


def logical_or(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Whether either value is nonzero.

    >>> ts.logical_or([0, 1, 2], [0, 0, 3])
    Array([False,  True,  True], dtype=bool)
    """
    return _bitwise_or(_truth("logical_or", x1), _truth("logical_or", x2))


def logical_xor(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Whether just one of the values is nonzero.

    >>> ts.logical_xor([0, 1, 2], [0, 0, 3])
    Array([False,  True, False], dtype=bool)
    """
    return _bitwise_xor(_truth("logical_xor", x1), _truth("logical_xor", x2))


def logical_not(x: ArrayLike, /) -> Array:
    """Whether the value is zero.

    >>> ts.logical_not([0, 2])
    Array([ True, False], dtype=bool)
    """
    return _bitwise_invert(_truth("logical_not", x))


_where = ops.pointwise("where", select, planewise=True)
gradient(_where, 1)(lambda g, y, condition, a, b: where(condition, g, 0))
gradient(_where, 2)(lambda g, y, condition, a, b: where(condition, 0, g))


def where(condition: ArrayLike, x1: ArrayLike = None, x2: ArrayLike = None, /) -> Any:
    """`x1` where the condition holds, and `x2` elsewhere. Given the condition alone, it is `nonzero`.

    >>> ts.where([False, True], [np.inf, 1], 5)
    Array([5., 1.], dtype=float32)
    """
    if x1 is None and x2 is None:
        return ts.nonzero(condition)
    if x1 is None or x2 is None:
        raise ArgumentError("where: one of the two choices is missing; give both, or neither for the indices")
    return apply(_where, _truth("where", condition), *promote("where", x1, x2))
