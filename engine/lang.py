"""The vocabulary of `ts.op`: the forms of a result, and functions of single elements.

Elements also have Python's arithmetic, comparison and bit operators, `abs`, and `.astype(dtype)`. A shift counts
modulo 32, as in WGSL, so `1 << 32` is 1 where the same shift of an array gives 0.
"""

from collections.abc import Callable, Sequence
from typing import Any

from twinshade.shared.definitions.forms import Input, Map, Reduce, Uniform
from twinshade.shared.dtypes import floating
from twinshade.shared.expressions import loops, maths, scalar, simplify
from twinshade.shared.expressions.expr import Expr, Value, wrap

__all__ = [
    "Input",
    "Map",
    "Reduce",
    "Uniform",
    "atan2",
    "ceil",
    "clamp",
    "cos",
    "erf",
    "exp",
    "expm1",
    "floor",
    "isnan",
    "log",
    "log1p",
    "log2",
    "loop",
    "maximum",
    "minimum",
    "round",
    "select",
    "sigmoid",
    "sin",
    "sqrt",
    "tanh",
]


def select(condition: Value, a: Value, b: Value) -> Expr:
    """`a` where the condition holds, else `b`. Both are computed, and the one left out may be anything.

    >>> ts.lang.select(2 > 1, 10, 20)
    10
    """
    return simplify.select(condition, a, b)


def loop(
    trips: int, start: Value | Sequence[Value], step: Callable[..., Any], until: Callable[..., Value] | None = None
) -> Any:
    """Run `carried = step(i, *carried)` for i in range(trips), and return the last carried value or values.

    `trips` is a Python integer of at most 32,000. Once `until(*carried)` holds, the values stay as they are.

    >>> @ts.op
    ... def doubled_past_ten(x):
    ...     def element(i):
    ...         return ts.lang.loop(8, x[i], lambda trip, value: value * 2, until=lambda value: value > 10)
    ...
    ...     return ts.lang.Map(x.shape, x.dtype, element)
    >>> np.asarray(doubled_past_ten(np.array([1, 3]))).tolist()
    [16, 12]
    """
    return loops.loop(trips, start, step, until)


def minimum(a: Value, b: Value) -> Expr:
    """The lesser, or NaN if either is.

    >>> ts.lang.minimum(2, 3)
    2
    """
    return scalar.minimum(a, b)


def maximum(a: Value, b: Value) -> Expr:
    """The greater, or NaN if either is.

    >>> ts.lang.maximum(2, 3)
    3
    """
    return scalar.maximum(a, b)


def clamp(x: Value, lo: Value, hi: Value) -> Expr:
    """The value nearest to `x` between `lo` and `hi`.

    >>> ts.lang.clamp(7, 0, 5)
    5
    """
    return scalar.clamp(x, lo, hi)


def isnan(x: Value) -> Expr:
    """Whether `x` is NaN, which `x != x` cannot tell on every driver.

    >>> ts.lang.isnan(np.nan)
    True
    """
    return simplify.is_nan(wrap(x))


def atan2(y: Value, x: Value) -> Expr:
    """The angle of the point (x, y), from -pi to pi.

    >>> ts.lang.atan2(0, 1)
    0.0
    """
    return maths.atan2(_real(y), _real(x))


def _real(x: Value) -> Expr:
    return simplify.cast(wrap(x), floating(wrap(x).dtype))


def _of_one_float(name: str, meaning: str, given: float, result: float) -> Callable[[Value], Expr]:
    """The function `name` of `maths`, or else the primitive, documented with one exact example."""
    careful = getattr(maths, name, None)

    def function(x: Value) -> Expr:
        return simplify.unary(name, _real(x)) if careful is None else careful(_real(x))

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{meaning}, as a float.\n\n>>> ts.lang.{name}({given})\n{result}\n"
    return function


floor = _of_one_float("floor", "The greatest whole number that is not above `x`", -1.5, -2.0)
ceil = _of_one_float("ceil", "The least whole number that is not below `x`", -1.5, -1.0)
round = _of_one_float("round", "The nearest whole number, with ties to even", 2.5, 2.0)
sqrt = _of_one_float("sqrt", "The square root", 9, 3.0)
exp = _of_one_float("exp", "The exponential", 0, 1.0)
expm1 = _of_one_float("expm1", "exp(x) - 1, accurate near 0", 0, 0.0)
log = _of_one_float("log", "The natural logarithm", 1, 0.0)
log1p = _of_one_float("log1p", "log(1 + x), accurate near 0", 0, 0.0)
log2 = _of_one_float("log2", "The logarithm to base 2", 8, 3.0)
sin = _of_one_float("sin", "The sine of an angle in radians", 0, 0.0)
cos = _of_one_float("cos", "The cosine of an angle in radians", 0, 1.0)
tanh = _of_one_float("tanh", "The hyperbolic tangent", 100, 1.0)
sigmoid = _of_one_float("sigmoid", "1 / (1 + exp(-x)), without overflow", 0, 0.5)
erf = _of_one_float("erf", "The error function", 0, 0.0)
