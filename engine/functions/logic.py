"""Logic, bits, and choosing by a condition."""

import operator
from collections.abc import Sequence
from typing import Any

from twinshade import functions as xp  # for the families that build on this one
from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.gradients import gradient
from twinshade.core.ops import apply
from twinshade.functions.pointwise import BITS, INTEGERS, elementwise
from twinshade.functions.promotion import cast, promote
from twinshade.shared.dtypes import BOOL
from twinshade.shared.errors import ArgumentError
from twinshade.shared.expressions import scalar, simplify
from twinshade.shared.ops import elementwise as ops

__all__ = [
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "select",
    "where",
]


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


_where = ops.pointwise("where", simplify.select, planewise=True)
gradient(_where, 1)(lambda g, y, condition, a, b: where(condition, g, 0))
gradient(_where, 2)(lambda g, y, condition, a, b: where(condition, 0, g))
# With its zero written into the program, the compiler can see that it keeps a product linear.
_zero_where = ops.pointwise("where", lambda condition, x: simplify.select(condition, 0, x), planewise=True)
gradient(_zero_where, 1)(lambda g, y, condition, x: where(condition, 0, g))


def where(condition: ArrayLike, x1: ArrayLike = None, x2: ArrayLike = None, /) -> Any:
    """`x1` where the condition holds, and `x2` elsewhere. Given the condition alone, it is `nonzero`.

    >>> ts.where([False, True], [np.inf, 1], 5)
    Array([5., 1.], dtype=float32)
    """
    if x1 is None and x2 is None:
        return xp.nonzero(condition)
    if x1 is None or x2 is None:
        raise ArgumentError("where: one of the two choices is missing; give both, or neither for the indices")
    truth, choices = _truth("where", condition), promote("where", x1, x2)
    return apply(_zero_where, truth, choices[1]) if type(x1) is int and x1 == 0 else apply(_where, truth, *choices)


def select(condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0) -> Array:
    """At each place, the choice that goes with the first condition that holds, or else `default`.

    >>> ts.select([[True, False, False], [True, True, False]], [1, 2], 9).tolist()
    [1, 2, 9]
    """
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ArgumentError(
            f"select: found {len(condlist)} conditions and {len(choicelist)} choices; "
            "give at least one condition, and a choice for each"
        )
    *choices, chosen = promote("select", *choicelist, default)
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        chosen = where(_truth("select", condition), choice, chosen)
    return chosen
