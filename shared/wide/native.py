"""Exponentials and logarithms where float64 is the device's own type, and so quicker than fixed point.

A driver may fuse or regroup a chain of operations. So a range is reduced by one exact difference, never by two.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction

from twinshade.shared.dtypes import FLOAT64, INT32, UINT32, UINT64
from twinshade.shared.expressions import maths
from twinshade.shared.expressions.expr import Expr, const
from twinshade.shared.expressions.scalar import copysign
from twinshade.shared.expressions.simplify import bitcast, cast, is_nan, join, select, unary, words

from .elementary import LN2, is_within
from .floats import normal_parts

_SHORT_LN2 = Fraction(round(LN2 * 2**41), 2**41)  # so that its product with any exponent is exact
_EXPONENTIAL = [1 / math.factorial(n) for n in range(2, 18)]


def _polynomial(coefficients: Sequence[float], t: Expr) -> Expr:
    total = const(coefficients[-1], FLOAT64)
    for coefficient in reversed(coefficients[:-1]):
        total = total * t + coefficient
    return total


def _small_expm1(x: Expr, terms: int) -> Expr:
    return x + x * x * _polynomial(_EXPONENTIAL[:terms], x)


def _scaled(x: Expr, near_one: Expr, whole: Expr, bound: float) -> Expr:
    """`near_one` × 2 ** `whole`, in two steps that stay in range. Where `x` is past the bound, 0 or infinity."""
    (low, high), power = words(near_one), cast(whole, INT32)
    first = join(low, high + (cast(power >> 1, UINT32) << 20), FLOAT64)
    second = join(const(0, UINT32), cast(power - (power >> 1) + 1023, UINT32) << 20, FLOAT64)
    return select(is_within(x, bound), first * second, select(is_nan(x), x, select(x < 0, 0, const(math.inf, FLOAT64))))


def _exp(x: Expr) -> Expr:
    whole = unary("round", x * float(1 / LN2))
    less, rest = _small_expm1(x - whole * float(_SHORT_LN2), 12), whole * float(_SHORT_LN2 - LN2)
    return _scaled(x, 1 + (less + (less * rest + rest)), whole, 750)


def _exp2(x: Expr) -> Expr:
    whole = unary("round", x)
    return _scaled(x, 1 + _small_expm1((x - whole) * float(LN2), 12), whole, 1100)


def _expm1(x: Expr) -> Expr:
    return select(is_within(x, 0.7), copysign(_small_expm1(x, 16), x), maths.exp(x) - 1)


def _logarithm(x: Expr, of_base: Fraction) -> Expr:
    """For 1 + f between √½ and √2, ln(1 + f) = 2 atanh(s), where s = f / (2 + f) and so 2s = f - sf."""
    digits, exponent = normal_parts(x)
    is_below = digits > const(math.isqrt(2**127), UINT64)
    f = bitcast((digits >> 11) + (cast(select(is_below, 1021, 1022), UINT64) << 52), FLOAT64) - 1
    s = f / (2 + f)
    small = f - s * (f - s * s * _polynomial([2 / n for n in range(3, 23, 2)], s * s))
    octave = cast(exponent + 63 + cast(is_below, INT32), FLOAT64)
    return maths.at_log_edges(x, octave * float(LN2 / of_base) + small * float(1 / of_base))


def _log(x: Expr) -> Expr:
    return _logarithm(x, Fraction(1))


def _log2(x: Expr) -> Expr:
    return _logarithm(x, LN2)


PRIMITIVES: dict[str, Callable[..., Expr]] = {f.__name__[1:]: f for f in (_exp, _exp2, _expm1, _log, _log2)}
