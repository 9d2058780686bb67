"""Element-wise arithmetic."""

import operator

from twinshade.arrays import Array, ArrayLike
from twinshade.functions.promotion import promote
from twinshade.gradients import gradient
from twinshade.ops import apply
from twinshade.shared import scalar
from twinshade.shared.ops.elementwise import pointwise
from twinshade.shared.simplify import unary

__all__ = ["add", "divide", "exp", "maximum", "multiply", "negative", "sqrt", "subtract"]

_add = pointwise("add", operator.add, planewise=True)
gradient(_add, None)(lambda position, g, y, a, b: g)


def add(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    return apply(_add, *promote("add", x1, x2))


_subtract = pointwise("subtract", operator.sub, planewise=True)
_multiply = pointwise("multiply", operator.mul)
_divide = pointwise("divide", operator.truediv)
_negative = pointwise("negative", operator.neg, planewise=True)
_maximum = pointwise("maximum", scalar.maximum)
_exp = pointwise("exp", lambda x: unary("exp", x))
_sqrt = pointwise("sqrt", lambda x: unary("sqrt", x))


def subtract(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    return apply(_subtract, *promote("subtract", x1, x2))


def multiply(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    return apply(_multiply, *promote("multiply", x1, x2))


def divide(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    return apply(_divide, *promote("divide", x1, x2, inexact=True))


def negative(x: ArrayLike, /) -> Array:
    return apply(_negative, *promote("negative", x))


def maximum(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    return apply(_maximum, *promote("maximum", x1, x2))


def exp(x: ArrayLike, /) -> Array:
    return apply(_exp, *promote("exp", x, inexact=True))


def sqrt(x: ArrayLike, /) -> Array:
    return apply(_sqrt, *promote("sqrt", x, inexact=True))
