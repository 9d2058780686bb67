"""The transcendental functions of one float32 element, each defined once for every op to use.

Of a driver's own functions only `exp`, `exp2`, `sqrt` and division are used, because WGSL promises
little of the rest: `sin` to 2⁻¹¹ and only within ±π, `log` only absolutely near 1. The others are
polynomials on a reduced range. Compilers rearrange float algebra, so no result here rests on a
rounding error cancelling, and exact range reduction is done in integers.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from twinshade.shared.dtypes import FLOAT32, INT32, UINT32
from twinshade.shared.expressions.expr import Expr, const, wrap
from twinshade.shared.expressions.scalar import (
    copysign,
    divisor_scale,
    float_parts,
    is_finite,
    is_inf,
    maximum,
    signbit,
    size_bits,
    whole_power,
)
from twinshade.shared.expressions.simplify import binary, bitcast, cast, is_nan, multiply_add, select, unary

Function = Callable[[Expr], Expr]

_LN2, _ROOT2 = math.log(2), math.sqrt(2)


def _polynomial(function: Callable[[float], float], lo: float, hi: float, degree: int) -> Function:
    """The polynomial that meets `function` at the Chebyshev points of [lo, hi], which is nearly the best one."""

    @cache
    def coefficients() -> list[float]:
        points = lo + (hi - lo) * (1 + np.cos(np.pi * (np.arange(degree + 1) + 0.5) / (degree + 1))) / 2
        return list(np.linalg.solve(np.vander(points), [function(point) for point in points]))

    def evaluate(x: Expr) -> Expr:
        total, *rest = (const(c, FLOAT32) for c in coefficients())
        for coefficient in rest:
            total = multiply_add(total, x, coefficient)
        return total

    return evaluate


def _even(function: Callable[[float], float], limit: float, degree: int, at_zero: float = 1) -> Function:
    """An even function within ±limit, exact at 0, as a polynomial of this degree in x²."""
    tail = _polynomial(lambda t: (function(math.sqrt(t)) - at_zero) / t, 0, limit**2, degree - 1)
    return lambda x: multiply_add(tail(x * x), x * x, const(at_zero, FLOAT32))


def _odd(function: Callable[[float], float], limit: float, degree: int, slope: float = 1) -> Function:
    """An odd function within ±limit. Factoring x out keeps small values; NVIDIA's GLSL loses the sign of zero."""
    ratio = _even(lambda x: function(x) / x, limit, degree, slope)
    return lambda x: x * ratio(x)


_small_expm1_tail = _polynomial(lambda x: (math.expm1(x) - x) / x**2, -0.5, 0.5, 5)
_small_atanh = _odd(math.atanh, 3 - 2 * _ROOT2, 3)
_small_sinh = _odd(math.sinh, 1, 3)
_small_tanh = _odd(math.tanh, 0.55, 4)
_small_erf = _odd(math.erf, 1, 6, slope=2 / math.sqrt(math.pi))
_log2_erfc = _polynomial(lambda x: math.log2(math.erfc(x + 1)), 0, 3, 8)
_small_sin = _odd(math.sin, math.pi / 4, 3)
_small_cos = _even(math.cos, math.pi / 4, 4)
_small_atan = _odd(math.atan, 1, 9)


def sqrt(x: Expr) -> Expr:
    return unary("sqrt", x)


def rsqrt(x: Expr) -> Expr:
    return unary("rsqrt", x)


def hypot(a: Expr, b: Expr) -> Expr:
    """Scaling by a power of two keeps the squares in range, and rounds nothing."""
    size = binary("max", abs(a), abs(b))
    scale = select(size > 2.0**50, 2.0**-80, select(size < 2.0**-50, 2.0**80, 1))
    p, q = a * scale, b * scale
    return select(is_inf(a) | is_inf(b), math.inf, sqrt(p * p + q * q) / scale)


def exp(x: Expr) -> Expr:
    return unary("exp", x)


def exp2(x: Expr) -> Expr:
    return unary("exp2", x)


def expm1(x: Expr) -> Expr:
    return copysign(select(abs(x) < 0.5, x * (1 + x * _small_expm1_tail(x)), exp(x) - 1), x)


def _split_octave(x: Expr) -> tuple[Expr, Expr]:
    """n and f for which a positive x = 2ⁿ (1 + f), with 1 + f between √½ and √2."""
    digits, exponent = float_parts(x)
    bits = bitcast(cast(cast(digits, INT32), FLOAT32), INT32)  # through an integer, so denormals count too
    octave = (bits - bitcast(wrap(1 / _ROOT2), INT32)) >> 23
    return cast(octave + cast(exponent, INT32) - 150, FLOAT32), bitcast(bits - octave * 2**23, FLOAT32) - 1


def _small_log1p(f: Expr) -> Expr:
    return 2 * _small_atanh(f / (2 + f))


def _at_log_edges(x: Expr, ordinary: Expr) -> Expr:
    """`ordinary` where x is positive and finite, and elsewhere what every logarithm is."""
    return select(size_bits(x) == 0, -math.inf, select(signbit(x), math.nan, select(is_finite(x), ordinary, x)))


def log(x: Expr) -> Expr:
    octave, f = _split_octave(x)
    return _at_log_edges(x, octave * _LN2 + _small_log1p(f))


def log2(x: Expr) -> Expr:
    octave, f = _split_octave(x)
    return _at_log_edges(x, octave + _small_log1p(f) * (1 / _LN2))


def log10(x: Expr) -> Expr:
    """A result within rounding of a whole number becomes it, so that powers of ten are exact."""
    result = log2(x) * math.log10(2)
    whole = unary("round", result)
    return select(abs(result - whole) < abs(whole) * 1.3e-7, whole, result)


def log1p(x: Expr) -> Expr:
    octave, f = _split_octave(1 + x)
    ordinary = _at_log_edges(1 + x, octave * _LN2 + _small_log1p(select(octave == 0, x, f)))
    return select(abs(x) < 2.0**-24, x, ordinary)


def sigmoid(x: Expr) -> Expr:
    small = exp(-abs(x))
    return select(x < 0, small, 1) / (1 + small)


def softplus(x: Expr) -> Expr:
    """log(1 + exp(x))."""
    return maximum(x, 0) + log1p(exp(-abs(x)))


def logaddexp(a: Expr, b: Expr) -> Expr:
    return maximum(a, b) + select(a == b, _LN2, log1p(exp(-abs(a - b))))  # equal infinities have no difference


def erf(x: Expr) -> Expr:
    far = 1 - exp2(_log2_erfc(binary("min", abs(x), 4) - 1))
    return copysign(select(abs(x) >= 1, far, _small_erf(x)), x)


def power(base: Expr, exponent: Expr) -> Expr:
    """As C's pow. Small whole exponents multiply, so that results which a float can hold are exact."""
    size = abs(exponent)
    is_whole = unary("floor", size) == size
    count = cast(binary("min", size, 2.0**24), INT32)
    multiplied = whole_power(select(exponent < 0, 1 / base, base), count & 31)
    is_small = is_whole & (size < 32)
    if is_small.kind == "const" and is_small.value:
        return multiplied
    magnitude = select(abs(base) == 1, 1, exp2(exponent * log2(abs(base))))
    signed = select(is_whole & ((count & 1) == 1), copysign(magnitude, base), magnitude)
    is_complex = (base < 0) & is_finite(base) & ~is_whole
    return select(is_small, multiplied, select(is_complex, math.nan, signed))


def cbrt(x: Expr) -> Expr:
    """A guess from the logarithm, and one step of Newton's method."""
    guess = exp2(log2(abs(x)) * (1 / 3))
    root = guess + (abs(x) / (guess * guess) - guess) * (1 / 3)
    return select(is_finite(x) & (x != 0), copysign(root, x), x)


def _half_exp(size: Expr) -> Expr:
    """exp(size) / 2, which is finite for a little longer than exp(size) is."""
    return exp(select(size > 80, size - 1, size)) * select(size > 80, math.e / 2, 0.5)


def sinh(x: Expr) -> Expr:
    half = _half_exp(abs(x))
    return copysign(select(abs(x) < 1, _small_sinh(x), half - 0.25 / half), x)


def cosh(x: Expr) -> Expr:
    half = _half_exp(abs(x))
    return half + 0.25 / half


def tanh(x: Expr) -> Expr:
    small = exp(-2 * abs(x))
    return copysign(select(abs(x) < 0.55, _small_tanh(x), (1 - small) / (1 + small)), x)


def _log1p_or_double(size: Expr, argument: Expr) -> Expr:
    """log1p(argument), or log(2 size) for a size so large that this is the same and its square may overflow."""
    is_large = size > 2.0**26
    return log1p(select(is_large, size, argument)) + select(is_large, _LN2, 0)


def asinh(x: Expr) -> Expr:
    return copysign(_log1p_or_double(abs(x), abs(x) + x * x / (1 + sqrt(1 + x * x))), x)


def acosh(x: Expr) -> Expr:
    excess = x - 1
    return select(x < 1, math.nan, _log1p_or_double(x, excess + sqrt(excess * (x + 1))))


def atanh(x: Expr) -> Expr:
    return select(abs(x) > 1, math.nan, copysign(0.5 * log1p(2 * abs(x) / (1 - abs(x))), x))


# The binary digits of 1 / 2π, with one word before the point.
_TURNS_PER_RADIAN = (0, 0x28BE60DB, 0x9391054A, 0x7F09D5F4, 0x7D4D3770, 0x36D8A566, 0x4F10E410, 0x7F9458EA)


def _window(start: Expr) -> list[Expr]:
    """Three words of `_TURNS_PER_RADIAN`, from a bit number below 160."""
    words = [const(word, UINT32) for word in _TURNS_PER_RADIAN[:4]]
    for first in range(1, 5):
        words = [select(start >= 32 * first, _TURNS_PER_RADIAN[first + n], word) for n, word in enumerate(words)]
    shift = start & 31
    return [(words[n] << shift) | (words[n + 1] >> 1 >> (shift ^ 31)) for n in range(3)]


def _high_word(a: Expr, b: Expr) -> Expr:
    """The upper half of the 64-bit product of two uint32."""
    (a1, a0), (b1, b0) = ((x >> 16, x & 0xFFFF) for x in (a, b))
    first = a0 * b1 + (a0 * b0 >> 16)
    second = a1 * b0 + (first & 0xFFFF)
    return a1 * b1 + (first >> 16) + (second >> 16)


def _quarter_turns(x: Expr) -> tuple[Expr, Expr]:
    """n and r for which |x| = n π/2 + r, modulo whole turns, with r within ±π/4. r is NaN unless x is finite.

    This is Payne and Hanek's reduction. The bits of 1 / 2π that make whole turns of x are skipped, and
    the next 96 give its fraction of a turn in two words.
    """
    digits, exponent = float_parts(x)
    first, second, third = _window(exponent - (150 - 32))
    spill = (digits >> 8) * (third >> 16) >> 8
    low = digits * second + spill
    high = digits * first + _high_word(digits, second) + cast(low < spill, UINT32)
    quarters = (high + 2**29) >> 30
    turns = cast(cast(high - (quarters << 30), INT32), FLOAT32) + cast(low, FLOAT32) * 2.0**-32
    angle = select(is_finite(x), turns * (math.tau * 2.0**-32), math.nan)
    is_small = abs(x) < math.pi / 4
    return select(is_small, 0, quarters), select(is_small, abs(x), angle)


def _negated_where(condition: Expr, x: Expr) -> Expr:
    return bitcast(bitcast(x, UINT32) ^ (cast(condition, UINT32) << 31), FLOAT32)  # -x may lose the sign of zero


def _sine(quarters: Expr, angle: Expr) -> Expr:
    return _negated_where((quarters & 2) != 0, select(quarters & 1, _small_cos(angle), _small_sin(angle)))


def sin(x: Expr) -> Expr:
    return _negated_where(signbit(x), _sine(*_quarter_turns(x)))


def cos(x: Expr) -> Expr:
    quarters, angle = _quarter_turns(x)
    return _sine(quarters + 1, angle)


def tan(x: Expr) -> Expr:
    return sin(x) / cos(x)


def _first_quadrant_angle(y: Expr, x: Expr) -> Expr:
    """atan(y / x) for y and x that are not negative. It is 0 at the origin."""
    is_steep = y > x
    low, high = select(is_steep, x, y), select(is_steep, y, x)
    scale = divisor_scale(high)
    angle = _small_atan(select(low == high, cast(high > 0, FLOAT32), low * scale / (high * scale)))
    return select(is_steep, math.pi / 2 - angle, angle)


def atan2(y: Expr, x: Expr) -> Expr:
    angle = _first_quadrant_angle(abs(y), abs(x))
    return select(is_nan(x) | is_nan(y), math.nan, copysign(select(signbit(x), math.pi - angle, angle), y))


def atan(x: Expr) -> Expr:
    return atan2(x, wrap(1.0))


def _other_leg(x: Expr) -> Expr:
    """√(1 - x²), in the form that stays accurate near ±1."""
    return select(abs(x) > 1, math.nan, sqrt((1 - x) * (1 + x)))


def asin(x: Expr) -> Expr:
    return atan2(x, _other_leg(x))


def acos(x: Expr) -> Expr:
    return atan2(_other_leg(x), x)
