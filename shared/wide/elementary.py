"""The elementary functions of a float64, since shaders have none. Native types replace only a few of these.

Ranges are reduced, and Taylor's series summed, in fixed point with 62 bits after the point. That has bits to spare,
costs less than floats made of words, and leaves a compiler nothing to rearrange.
"""

import math
from collections.abc import Callable, Sequence
from decimal import Context
from fractions import Fraction

from twinshade.shared.dtypes import FLOAT32, FLOAT64, INT32, INT64, UINT64
from twinshade.shared.expressions import maths
from twinshade.shared.expressions.expr import Expr, Value, const, wrap
from twinshade.shared.expressions.maths import negated_where
from twinshade.shared.expressions.scalar import copysign, either_nan, is_finite, is_inf, signbit
from twinshade.shared.expressions.simplify import binary, cast, is_nan, select, size_bits, unary

from .floats import INFINITY, is_zero, normal_parts, parts, rounded
from .integers import high_product, leading_zeros, long_division, shifted
from .routines import routine


def _arccot(n: int, bits: int = 1300) -> Fraction:
    return Fraction(sum((-1) ** k * (2**bits // n ** (2 * k + 1) // (2 * k + 1)) for k in range(bits // 4)), 2**bits)


_PI = 16 * _arccot(5) - 4 * _arccot(239)  # Machin's formula
LN2, _LN10 = (Fraction(Context(prec=40).ln(n)) for n in (2, 10))


def _fixed(number: Fraction | int, bits: int = 62) -> Expr:
    return const(round(number * 2**bits), UINT64)


def _over_factorials(numbers: range) -> list[Expr]:
    return [_fixed(Fraction(1, math.factorial(n))) for n in numbers]


def _over_odd_numbers(count: int, top: Fraction = Fraction(1)) -> list[Expr]:
    return [_fixed(top / (2 * n + 1)) for n in range(count)]


def _minus_where(condition: Value, x: Expr) -> Expr:
    return select(condition, -x, x)


def _series(coefficients: Sequence[Expr], t: Expr, alternates: Value = False) -> Expr:
    """In the powers of `t`, which has all its 64 bits after the point."""
    total = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = coefficient + _minus_where(alternates, high_product(total, t))
    return total


def _square(digits: Expr, exponent: Expr) -> Expr:
    return shifted(high_product(digits, digits), 2 * exponent + 128)


def _odd(x: Expr, coefficients: Sequence[Expr], alternates: bool = False) -> Expr:
    """x times a series in x², for |x| < 1."""
    digits, exponent = normal_parts(x)
    ratio = _series(coefficients, _square(digits, exponent), alternates)
    return rounded(high_product(digits, ratio), exponent + 2, signbit(x))


@routine
def _wrapped_product(a: Expr, b: Expr, exponent: Expr) -> Expr:
    """The low 64 bits of a × b × 2 ** exponent."""
    return shifted(high_product(a, b), exponent + 64) | shifted(a * b, exponent)


@routine
def _two_to_the(exact: Expr, rough: Expr) -> Expr:
    """The exponent is known in float32, and in fixed point but for a multiple of 4."""
    whole = cast(unary("round", binary("min", binary("max", rough, -1100), 1100)), INT32)
    rest = cast(exact - (cast(whole, UINT64) << 62), INT64)
    terms = [_fixed(LN2**n / math.factorial(n)) for n in range(15)]
    return rounded(_series(terms, cast(abs(rest), UINT64) << 2, rest < 0), whole - 62, False)


def _exponential(x: Expr, factor: Fraction, halved: int = 0) -> Expr:
    """2 ** (x × factor - halved)."""
    digits, exponent = normal_parts(x)
    exact = _minus_where(signbit(x), _wrapped_product(digits, _fixed(factor, 63), exponent - 1)) - _fixed(halved)
    return select(is_nan(x), x, _two_to_the(exact, cast(x, FLOAT32) * float(factor) - halved))


def _exp(x: Expr) -> Expr:
    return _exponential(x, 1 / LN2)


def _exp2(x: Expr) -> Expr:
    return _exponential(x, Fraction(1))


def _expm1(x: Expr) -> Expr:
    digits, exponent = normal_parts(x)
    ratio = _series(_over_factorials(range(1, 19)), shifted(digits, exponent + 64), signbit(x))
    near = rounded(high_product(digits, ratio), exponent + 2, signbit(x))
    return select(is_within(x, 0.7), near, maths.exp(x) - 1)


def is_within(x: Expr, bound: float) -> Expr:
    """By its bits, so that no compiler takes NaN for small."""
    return size_bits(x) < size_bits(const(bound, FLOAT64))


def _sinh(x: Expr) -> Expr:
    half = _exponential(abs(x), 1 / LN2, 1)
    return select(is_within(x, 1), _odd(x, _over_factorials(range(1, 21, 2))), copysign(half - 0.25 / half, x))


def _cosh(x: Expr) -> Expr:
    half = _exponential(abs(x), 1 / LN2, 1)
    return half + 0.25 / half


def _tanh(x: Expr) -> Expr:
    less = maths.expm1(-2 * abs(x))
    return copysign(less / (less + 2), x)


def _log2_parts(x: Expr) -> tuple[Expr, Expr, Expr, Expr]:
    """log2 |x| is the first, plus the digits and exponent that follow, or minus those if the last holds.

    For m between √½ and √2, ln m = 2 atanh(s), where s = (m - 1) / (m + 1).
    """
    digits, exponent = normal_parts(x)
    is_below = digits > const(math.isqrt(2**127), UINT64)
    m, one = digits >> 11, select(is_below, _fixed(1, 53), _fixed(1, 52))
    gap = _minus_where(is_below, m - one)
    scale = leading_zeros(gap) - 10
    scale -= cast(gap << scale >= m + one, INT32)
    s = long_division(gap << scale, m + one, 64)[0]
    ratio = _series(_over_odd_numbers(12, 2 / LN2), _square(s, -64 - scale))
    return exponent + 63 + cast(is_below, INT32), high_product(s, ratio), -62 - scale, is_below


def _logarithm(x: Expr, factor: Fraction) -> Expr:
    """log2 x × factor."""
    octave, digits, exponent, is_below = _log2_parts(x)
    whole = cast(abs(octave), UINT64)
    point = leading_zeros(whole) - 1
    total = (whole << point) + _minus_where(is_below ^ (octave < 0), shifted(digits, exponent + point))
    digits, exponent = select(octave == 0, digits, total), select(octave == 0, exponent, -point)
    is_negative = (octave < 0) | ((octave == 0) & is_below)
    return maths.at_log_edges(x, rounded(high_product(digits, _fixed(factor, 63)), exponent + 1, is_negative))


def _log(x: Expr) -> Expr:
    return _logarithm(x, LN2)


def _log2(x: Expr) -> Expr:
    return _logarithm(x, Fraction(1))


def _log10(x: Expr) -> Expr:
    return _logarithm(x, LN2 / _LN10)


def _log1p(x: Expr) -> Expr:
    near = select(is_within(x, 2.0**-54), x, 2 * _odd(x / (2 + x), _over_odd_numbers(12)))
    return select(is_within(x - 0.06, 0.35), near, maths.log(1 + x))


def _power(x: Expr, y: Expr) -> Expr:
    """As C's pow."""
    (octave, digits, exponent, is_below), (times, scale) = _log2_parts(x), parts(y)
    whole = _minus_where(octave < 0, shifted(times * cast(abs(octave), UINT64), scale + 62))
    exact = whole + _minus_where(is_below, _wrapped_product(times, digits, scale + exponent + 62))
    rough = cast(y * (cast(octave, FLOAT64) + rounded(digits, exponent, is_below)), FLOAT32)
    ordinary, is_unit = _two_to_the(_minus_where(signbit(y), exact), rough), size_bits(x) == size_bits(wrap(1, FLOAT64))
    size = select(is_zero(x) | is_inf(x), select(is_inf(x) ^ signbit(y), INFINITY, 0), select(is_unit, 1, ordinary))
    is_whole = unary("trunc", y) == y
    signed = negated_where(signbit(x) & is_whole & ((shifted(times, scale) & 1) == 1), size)
    is_undefined = either_nan(x, y) | (signbit(x) & ~is_zero(x) & is_finite(x) & ~is_whole)
    return select(is_zero(y) | (is_unit & ~signbit(x)), 1, select(is_undefined, math.nan, signed))


def _turns_per_radian(start: Expr) -> list[Expr]:
    """Three times 64 bits of 1 / 2π, from a bit number that counts 64 before the point."""
    table = [const(int(2 ** (64 * n) / (2 * _PI)), UINT64) for n in range(20)]
    for step in (16, 8, 4, 2, 1):
        moves = (start & (64 * step)) != 0
        table = [select(moves, table[min(n + step, len(table) - 1)], table[n]) for n in range(step + 3)]
    return [(table[n] << start) | (table[n + 1] >> 1 >> (start ^ 63)) for n in range(3)]


@routine
def _sine(x: Expr, quarters: Expr) -> Expr:
    """Of |x| plus so many quarter turns. The reduction is Payne and Hanek's, as in float32."""
    whole, scale = parts(x)
    first, second, third = _turns_per_radian(scale + 64)
    low = whole * second + high_product(whole, third)
    high = whole * first + high_product(whole, second) + cast(low < whole * second, UINT64)
    turned = (high + 2**61) >> 62
    is_back = cast(high - (turned << 62), INT64) < 0
    high, low = (select(is_back, ~word, word) for word in (high - (turned << 62), low))
    zeros, is_small = leading_zeros(high), is_within(x, math.pi / 4)
    angle = high_product((high << zeros) | (low >> -zeros), _fixed(_PI)), -61 - zeros
    digits, exponent = (select(is_small, own, reduced) for own, reduced in zip(normal_parts(x), angle, strict=True))
    quarters += select(is_small, 0, cast(turned, INT32))
    is_cosine = (quarters & 1) != 0
    terms = zip(_over_factorials(range(0, 20, 2)), _over_factorials(range(1, 21, 2)), strict=True)
    total = _series([select(is_cosine, *pair) for pair in terms], _square(digits, exponent), True)
    is_negative = ((quarters & 2) != 0) ^ (is_back & ~is_small & ~is_cosine)
    digits, exponent = select(is_cosine, total, high_product(digits, total)), select(is_cosine, -62, exponent + 2)
    return select(is_finite(x), rounded(digits, exponent, is_negative), math.nan)


def _sin(x: Expr) -> Expr:
    return negated_where(signbit(x), _sine(x, 0))


def _cos(x: Expr) -> Expr:
    return _sine(x, 1)


def _atan2(y: Expr, x: Expr) -> Expr:
    is_steep = size_bits(y) > size_bits(x)
    low, high = abs(select(is_steep, x, y)), abs(select(is_steep, y, x))
    t = select(size_bits(low) == size_bits(high), select(is_zero(high), 0, wrap(1, FLOAT64)), low / high)
    is_far = t > math.tan(math.pi / 8)
    small = _odd(select(is_far, (t - 1) / (t + 1), t), _over_odd_numbers(22), True)
    angle = negated_where(signbit(x) ^ is_steep, select(is_far, small + math.pi / 4, small))
    angle += select(is_steep, math.pi / 2, select(signbit(x), wrap(math.pi, FLOAT64), 0))
    return select(either_nan(x, y), math.nan, copysign(angle, y))


@routine
def _product_modulo(a: Expr, b: Expr, modulus: Expr, inverse: Expr) -> Expr:
    """Barrett's method, for a product below 2¹⁰⁸, a modulus of 53 bits, and 2¹¹⁵ over that."""
    rest = a * b - (high_product(_wrapped_product(a, b, -44), inverse) >> 7) * modulus
    return select(rest < modulus, rest, rest - modulus)


def _fmod(a: Expr, b: Expr) -> Expr:
    """The power of two between them is raised by repeated squaring, modulo b's digits."""
    (digits, high), (modulus, low) = normal_parts(a), normal_parts(b)
    digits, modulus, count = digits >> 11, modulus >> 11, high - low
    inverse = long_division(_fixed(1, 51), modulus, 64)[0]
    scale = const(1, UINT64) << (count >> 6)
    for bit in reversed(range(6)):
        scale = _product_modulo(scale, scale << ((count >> bit) & 1), modulus, inverse)
    rest = rounded(_product_modulo(scale, digits, modulus, inverse), low + 11, signbit(a))
    is_defined = is_finite(a) & ~is_nan(b) & ~is_zero(b)
    return select(is_defined, select(size_bits(a) < size_bits(b), a, rest), math.nan)


_ALL = (_exp, _exp2, _expm1, _sinh, _cosh, _tanh, _log, _log2, _log10, _log1p, _power, _sin, _cos, _atan2, _fmod)
PRIMITIVES: dict[str, Callable[..., Expr]] = {function.__name__[1:]: function for function in _ALL}
