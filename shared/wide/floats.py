"""IEEE 754's float64 arithmetic, bit for bit, subnormals included, from 64-bit integers.

A float is taken apart into *digits* and an *exponent*, for which its size is digits × 2 ** exponent.
"""

import math
from collections.abc import Callable

import numpy as np

from twinshade.shared.dtypes import FLOAT32, FLOAT64, INT32, INT64, UINT32, UINT64, DType, unsigned
from twinshade.shared.expressions.expr import Expr, const
from twinshade.shared.expressions.maths import negated_where
from twinshade.shared.expressions.scalar import either_nan, is_finite, is_inf, maximum, minimum, order_key, signbit
from twinshade.shared.expressions.simplify import bitcast, cast, is_nan, join, select, size_bits, unary, words

from .integers import high_product, jammed, leading_zeros, long_division, nearest
from .routines import routine

INFINITY = const(math.inf, FLOAT64)


def parts(x: Expr) -> tuple[Expr, Expr]:
    """Digits of at most 53 bits."""
    biased = maximum(cast((words(x)[1] >> 20) & 0x7FF, INT32), 1)
    return size_bits(x) - (cast(biased - 1, UINT64) << 52), biased - 1075


def normal_parts(x: Expr) -> tuple[Expr, Expr]:
    """Digits whose top bit is set, unless they are 0."""
    digits, exponent = parts(x)
    return digits << leading_zeros(digits), exponent - leading_zeros(digits)


def round_to(dtype: DType, digits: Expr, exponent: Expr, is_negative: Expr) -> Expr:
    """The nearest float, ties to even. Digits that stand for more must be `jammed`, and have two bits to spare."""
    info, zeros = np.finfo(dtype), leading_zeros(digits)
    biased, spare = exponent - zeros + 62 + info.maxexp, 63 - info.nmant
    kept = jammed(digits << zeros, 1 - biased)
    goes_up = (kept & (2**spare - 1)) + ((kept >> spare) & 1) > 2 ** (spare - 1)
    bits = (kept >> spare) + (cast(maximum(biased, 1) - 1, UINT64) << info.nmant) + cast(goes_up, UINT64)
    size = select(biased < 2 * info.maxexp - 1, bitcast(cast(bits, unsigned(dtype)), dtype), math.inf)
    return negated_where(is_negative, select(digits == 0, 0, size))


@routine
def rounded(digits: Expr, exponent: Expr, is_negative: Expr) -> Expr:
    return round_to(FLOAT64, digits, exponent, is_negative)


def is_zero(x: Expr) -> Expr:
    return size_bits(x) == 0


def _add(a: Expr, b: Expr) -> Expr:
    """A sum that is subnormal is exact, so this rounds in fewer steps than `rounded` takes."""
    swaps, cancels = size_bits(a) < size_bits(b), signbit(a) ^ signbit(b)
    large, small = select(swaps, b, a), select(swaps, a, b)
    (digits, exponent), (other, lower) = parts(large), parts(small)
    aligned = jammed(other << 9, exponent - lower)
    total, biased = (digits << 9) + select(cancels, -aligned, aligned), exponent + 1075
    shift = minimum(leading_zeros(total) - 1, biased)
    kept = total << shift
    low, high = words((kept + cast(511 + ((words(kept)[0] >> 10) & 1), UINT64)) >> 10)
    high += cast(biased - shift, UINT32) << 20  # the digits' top bit adds one more
    size = select(high < 0x7FF00000, join(low, high, FLOAT64), INFINITY)
    ordinary = negated_where(signbit(large) & ~(cancels & (total == 0)), select(total == 0, 0, size))
    return select(is_finite(large), ordinary, select(cancels & is_inf(small), math.nan, large))


def _sub(a: Expr, b: Expr) -> Expr:
    return a + -b


def _mul(a: Expr, b: Expr) -> Expr:
    (p, i), (q, j), is_negative = normal_parts(a), normal_parts(b), signbit(a) ^ signbit(b)
    ordinary = rounded(high_product(p, q) | cast(p * q != 0, UINT64), i + j + 64, is_negative)
    beyond = select(either_nan(a, b) | is_zero(a) | is_zero(b), math.nan, negated_where(is_negative, INFINITY))
    return select(is_finite(a) & is_finite(b), ordinary, beyond)


def _fma(a: Expr, b: Expr, c: Expr) -> Expr:
    """It rounds twice."""
    return a * b + c


def _div(a: Expr, b: Expr) -> Expr:
    (p, i), (q, j), is_negative = normal_parts(a), normal_parts(b), signbit(a) ^ signbit(b)
    whole, rest = long_division(p >> 11, q >> 11, 56)
    ordinary = rounded(select(is_inf(b), 0, whole | cast(rest != 0, UINT64)), i - j - 56, is_negative)
    is_undefined = either_nan(a, b) | (is_zero(a) & is_zero(b)) | (is_inf(a) & is_inf(b))
    return select(
        is_undefined, math.nan, select(is_inf(a) | is_zero(b), negated_where(is_negative, INFINITY), ordinary)
    )


def _sqrt(x: Expr) -> Expr:
    """Float32 gives 16 bits of the root, and each step of Newton's method up to 14 more, from an exact remainder."""
    digits, exponent = normal_parts(x)
    square = cast(digits >> (10 + (exponent & 1)), INT64)  # from 2⁵² to 2⁵⁴
    rough = unary("sqrt", cast(cast(square >> 24, INT32), FLOAT32)) * 2

    def excess(root: Expr, bits: int) -> Expr:
        return (square << (2 * bits - 54) if bits > 27 else square >> (54 - 2 * bits)) - root * root

    root = nearest(rough)
    for bits, more in ((16, 12), (28, 14), (42, 14)):
        top = cast(cast(excess(root, bits) >> (bits - 16), INT32), FLOAT32)
        root = (root << more) + nearest(top * 2.0 ** (more - 1) / rough)
    rest = excess(root, 56)
    found = cast((root - cast(rest < 0, INT64)) | cast(rest != 0, INT64), UINT64)
    ordinary = rounded(found, ((exponent + 1) >> 1) - 24, False)
    return select(is_zero(x), x, select(signbit(x), math.nan, select(is_finite(x), ordinary, x)))


def _neg(x: Expr) -> Expr:
    return bitcast(bitcast(x, UINT64) ^ 2**63, FLOAT64)


def _abs(x: Expr) -> Expr:
    return bitcast(size_bits(x), FLOAT64)


def _lt(a: Expr, b: Expr) -> Expr:
    return (order_key(a) < order_key(b)) & ~either_nan(a, b)


def _le(a: Expr, b: Expr) -> Expr:
    return (order_key(a) <= order_key(b)) & ~either_nan(a, b)


def _eq(a: Expr, b: Expr) -> Expr:
    return (order_key(a) == order_key(b)) & ~is_nan(a)


def _min(a: Expr, b: Expr) -> Expr:
    return select((a < b) | is_nan(b), a, b)


def _max(a: Expr, b: Expr) -> Expr:
    return select((a > b) | is_nan(b), a, b)


def _whole(x: Expr, bump: Callable[[Expr, Expr], Expr], is_one: Expr) -> Expr:
    """Clear the fraction, after adding a `bump` made from its mask and the last whole bit. Below 1, give 0 or 1."""
    size, count = size_bits(x), -minimum(parts(x)[1], 0)
    mask = (const(1, UINT64) << count) - 1
    cleared = bitcast((size + bump(mask, (size >> count) & mask & 1)) & ~mask, FLOAT64)
    return negated_where(signbit(x), select(count > 52, select(is_one & ~is_zero(x), const(1, FLOAT64), 0), cleared))


def _trunc(x: Expr) -> Expr:
    return _whole(x, lambda mask, last: mask & 0, signbit(x) & False)


def _floor(x: Expr) -> Expr:
    return _whole(x, lambda mask, last: select(signbit(x), mask, 0), signbit(x))


def _ceil(x: Expr) -> Expr:
    return -unary("floor", -x)


def _round(x: Expr) -> Expr:
    return _whole(x, lambda mask, last: (mask >> 1) + last, size_bits(x) > size_bits(const(0.5, FLOAT64)))


_ALL = (_add, _sub, _mul, _fma, _div, _sqrt, _neg, _abs, _lt, _le, _eq, _min, _max, _trunc, _floor, _ceil, _round)
PRIMITIVES: dict[str, Callable[..., Expr]] = {function.__name__[1:]: function for function in _ALL}
PRIMITIVES["rounded_div"] = _div
