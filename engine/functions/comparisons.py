"""Comparisons, exact and tolerant, and tests of values."""

import math
import operator
from typing import Any

from twinshade.core.arrays import Array, ArrayLike, asarray
from twinshade.core.ops import apply
from twinshade.functions import bounding, statistics
from twinshade.functions.pointwise import ANY, Function, elementwise
from twinshade.functions.promotion import WEAK, beside, promote
from twinshade.functions.statistics import widened
from twinshade.shared import dtypes
from twinshade.shared.dtypes import INT32, UINT32, UINT64, is_wide
from twinshade.shared.expressions import scalar
from twinshade.shared.expressions.expr import Expr
from twinshade.shared.expressions.simplify import is_nan, select
from twinshade.shared.ops import elementwise as ops

__all__ = [
    "allclose",
    "array_equal",
    "equal",
    "greater",
    "greater_equal",
    "isclose",
    "isfinite",
    "isinf",
    "isnan",
    "isneginf",
    "isposinf",
    "less",
    "less_equal",
    "not_equal",
    "signbit",
]


_FULL = {UINT32, UINT64}


def _comparison(name: str, compare: Any, on_complex: Function | None = None) -> Function:
    """Integers compare by value, even where no integer dtype holds both sides."""
    plain = elementwise(
        name, compare if compare is operator.ne else scalar.ordered(compare), takes=ANY, on_complex=on_complex
    )

    def across_signs(a: Expr, b: Expr) -> Expr:
        sizes = (x.astype(UINT64 if is_wide(a.dtype) or is_wide(b.dtype) else UINT32) for x in (a, b))
        return select(a < 0, compare(0, 1), select(b < 0, compare(1, 0), compare(*sizes)))

    mixed = ops.pointwise(name, across_signs)

    def function(x1: ArrayLike, x2: ArrayLike) -> Array:
        a, b = (x if type(x) is Array or type(x) in WEAK else beside(name, x, x1, x2) for x in (x1, x2))
        if type(a) is type(b) is Array and "i" in (a.dtype.kind, b.dtype.kind) and {a.dtype, b.dtype} & _FULL:
            return apply(mixed, a, b)
        return plain(_within_reach(a, b), _within_reach(b, a))

    return function


def _within_reach(x: Any, other: Any) -> Any:
    """A Python integer beyond the other side's dtype compares as an infinity does."""
    if WEAK.get(type(x)) is INT32 and type(other) is Array and other.dtype.kind in "iu":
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


def isposinf(x: ArrayLike, /) -> Array:
    """Whether the value is positive infinity.

    >>> ts.isposinf([np.inf, -np.inf])
    Array([ True, False], dtype=bool)
    """
    return isinf(x) & ~signbit(x)


def isneginf(x: ArrayLike, /) -> Array:
    """Whether the value is negative infinity.

    >>> ts.isneginf([np.inf, -np.inf])
    Array([False,  True], dtype=bool)
    """
    return isinf(x) & signbit(x)


def isclose(a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Array:
    """Whether |a - b| <= atol + rtol |b|. An infinity is close only to itself.

    >>> ts.isclose([1.0, 2.0], 1.000001)
    Array([ True, False], dtype=bool)
    """
    a, b = promote("isclose", a, b)
    gap = bounding.maximum(a, b) - bounding.minimum(a, b) if a.dtype.kind in "iu" else widened(a) - widened(b)
    if a.dtype.kind == "i":  # the gap may have wrapped
        gap = gap.astype(UINT64 if is_wide(a.dtype) else f"uint{8 * a.itemsize}")
    close = ((abs(gap) <= atol + rtol * abs(widened(b))) & isfinite(b)) | (a == b)
    return close | (isnan(a) & isnan(b)) if equal_nan else close


def allclose(a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Array:
    """Whether `isclose` holds everywhere. The answer is a lazy array, which `if` and `assert` read.

    >>> bool(ts.allclose([1.0, 2.0], [1.0, 2.000001]))
    True
    """
    return statistics.all(isclose(a, b, rtol, atol, equal_nan))


def array_equal(a: ArrayLike, b: ArrayLike, equal_nan: bool = False) -> Array:
    """Whether shapes and values are the same. The answer is a lazy array, which `if` and `assert` read.

    >>> bool(ts.array_equal([1, 2], [1.0, 2.0]))
    True
    """
    a, b = beside("array_equal", a, b), beside("array_equal", b, a)
    if a.shape != b.shape:
        return asarray(False)
    return statistics.all((a == b) | (isnan(a) & isnan(b)) if equal_nan else a == b)
