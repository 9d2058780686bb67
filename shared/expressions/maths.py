"""The transcendental functions of one element, each defined once for every op to use.

Of a driver's own functions only `exp`, `exp2`, `sqrt` and division are used, because WGSL promises
little of the rest: `sin` to 2⁻¹¹ and only within ±π, `log` only absolutely near 1. The others are
polynomials on a reduced range. Compilers rearrange float algebra, so no result here rests on a
rounding error cancelling, and exact range reduction is done in integers.

Those marked `_primitive_if_wide` are for float32, and `shared/wide/elementary.py` has their twins. The rest serve both.
"""

import math
from collections.abc import Callable
from functools import cache, reduce, wraps

import numpy as np

from twinshade.shared import dtypes
from twinshade.shared.dtypes import FLOAT32, FLOAT64, INT32, UINT32, DType, is_wide
from twinshade.shared.expressions.expr import Expr, Index, Value, const, wrap
from twinshade.shared.expressions.loops import loop
from twinshade.shared.expressions.scalar import (
    copysign,
    divide,
    divisor_scale,
    either_nan,
    float_parts,
    is_finite,
    is_inf,
    maximum,
    signbit,
    whole_power,
)
from twinshade.shared.expressions.simplify import binary, bitcast, cast, is_nan, multiply_add, select, size_bits, unary

Function = Callable[[Expr], Expr]

_LN2, _ROOT2 = math.log(2), math.sqrt(2)
_ONE = 0x3F800000  # the bits of 1.0


def _primitive_if_wide(function: Callable[..., Expr]) -> Callable[..., Expr]:
    @wraps(function)
    def either(*args: Expr) -> Expr:
        if not any(is_wide(x.dtype) for x in args):
            return function(*args)
        return (unary if len(args) == 1 else binary)(function.__name__, *(cast(x, FLOAT64) for x in args))

    return either


def _polynomial(function: Callable[[float], float], lo: float, hi: float, degree: int) -> Function:
    """The polynomial that meets `function` at the Chebyshev points of [lo, hi], which is nearly the best one."""

    @cache
    def coefficients() -> list[float]:
        points = lo + (hi - lo) * (1 + np.cos(np.pi * (np.arange(degree + 1) + 0.5) / (degree + 1))) / 2
        return list(np.linalg.solve(np.vander(points), [function(point) for point in points]))

    def evaluate(x: Expr) -> Expr:
        total, *rest = (const(c, dtypes.floating(x.dtype)) for c in coefficients())
        if is_wide(x.dtype):  # written out in pairs of words, it would take many seconds to compile
            return loop(len(rest), total, lambda n, total: multiply_add(total, x, _chosen(n, rest)))
        for coefficient in rest:
            total = multiply_add(total, x, coefficient)
        return total

    return evaluate


def _chosen(n: Expr, table: list[Expr]) -> Expr:
    return reduce(lambda found, item: select(n == item[0], item[1], found), enumerate(table), table[0])


def _even(function: Callable[[float], float], limit: float, degree: int, at_zero: float = 1) -> Function:
    """An even function within ±limit, exact at 0, as a polynomial of this degree in x²."""
    tail = _polynomial(lambda t: (function(math.sqrt(t)) - at_zero) / t, 0, limit**2, degree - 1)
    return lambda x: multiply_add(tail(x * x), x * x, const(at_zero, dtypes.floating(x.dtype)))


def _odd(function: Callable[[float], float], limit: float, degree: int, slope: float = 1) -> Function:
    """An odd function within ±limit. Factoring x out keeps small values; NVIDIA's GLSL loses the sign of zero."""
    ratio = _even(lambda x: function(x) / x, limit, degree, slope)
    return lambda x: x * ratio(x)


def _erfcx(x: float) -> float:
    """exp(x²) erfc(x), by Laplace's continued fraction, for x from 0.4."""
    return 1 / (math.sqrt(math.pi) * reduce(lambda below, n: x + n / 2 / below, range(2000, 0, -1), x))


_small_expm1_tail = _polynomial(lambda x: (math.expm1(x) - x) / x**2, -0.5, 0.5, 5)
_small_atanh = _odd(math.atanh, 3 - 2 * _ROOT2, 3)
_small_sinh = _odd(math.sinh, 1, 3)
_small_tanh = _odd(math.tanh, 0.55, 4)
_small_erf = _odd(math.erf, 1, 6, slope=2 / math.sqrt(math.pi))
_log2_erfc = _polynomial(lambda x: math.log2(math.erfc(x + 1)), 0, 3, 8)
_scaled_erfc = _polynomial(lambda t: math.erfc(2 / t - 2) * math.exp((2 / t - 2) ** 2) / t, 0.17, 1, 10)
_wide_small_erf = _odd(math.erf, 0.5, 9, slope=2 / math.sqrt(math.pi))
_wide_scaled_erfc = _polynomial(lambda u: _erfcx(4 / (u + 0.5) - 4) / (u + 0.5), -0.375, 0.4, 20)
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
    far, factor = (wrap(2.0 ** (n * 10 if size.dtype is FLOAT64 else n), size.dtype) for n in (50, 80))
    scale = select(size > far, 1 / factor, select(size < 1 / far, factor, 1))
    p, q = a * scale, b * scale
    return select(is_inf(a) | is_inf(b), math.inf, sqrt(p * p + q * q) / scale)


def exp(x: Expr) -> Expr:
    return unary("exp", x)


def exp2(x: Expr) -> Expr:
    return unary("exp2", x)


@_primitive_if_wide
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


def at_log_edges(x: Expr, ordinary: Expr) -> Expr:
    """`ordinary` where x is positive and finite, and elsewhere what every logarithm is."""
    return select(size_bits(x) == 0, -math.inf, select(signbit(x), math.nan, select(is_finite(x), ordinary, x)))


@_primitive_if_wide
def log(x: Expr) -> Expr:
    octave, f = _split_octave(x)
    return at_log_edges(x, octave * _LN2 + _small_log1p(f))


@_primitive_if_wide
def log2(x: Expr) -> Expr:
    octave, f = _split_octave(x)
    return at_log_edges(x, octave + _small_log1p(f) * (1 / _LN2))


@_primitive_if_wide
def log10(x: Expr) -> Expr:
    """A result within rounding of a whole number becomes it, so that powers of ten are exact."""
    result = log2(x) * math.log10(2)
    whole = unary("round", result)
    return select(abs(result - whole) < abs(whole) * 1.3e-7, whole, result)


@_primitive_if_wide
def log1p(x: Expr) -> Expr:
    octave, f = _split_octave(1 + x)
    ordinary = at_log_edges(1 + x, octave * _LN2 + _small_log1p(select(octave == 0, x, f)))
    return select(abs(x) < 2.0**-24, x, ordinary)


def sigmoid(x: Expr) -> Expr:
    small = exp(-abs(x))
    return select(x < 0, small, 1) / (1 + small)


def softplus(x: Expr) -> Expr:
    """log(1 + exp(x))."""
    return maximum(x, 0) + log1p(exp(-abs(x)))


def logaddexp(a: Expr, b: Expr) -> Expr:
    return maximum(a, b) + select(a == b, _LN2, log1p(exp(-abs(a - b))))  # equal infinities have no difference


def _wide_erfc(size: Expr) -> Expr:
    """For a float64 from 0.5 up."""
    t = 4 / (4 + binary("min", size, 28))
    return select(is_nan(size), size, t * _wide_scaled_erfc(t - 0.5) * exp(-size * size))


def erf(x: Expr) -> Expr:
    if x.dtype is FLOAT64:
        return copysign(select(abs(x) < 0.5, _wide_small_erf(x), 1 - _wide_erfc(abs(x))), x)
    far = 1 - exp2(_log2_erfc(binary("min", abs(x), 4) - 1))
    is_far = size_bits(x) - _ONE <= 0x7F800000 - _ONE  # from 1 to infinity, without NaN, which `min` may drop
    return copysign(select(is_far, far, _small_erf(x)), x)


def normal_cdf(x: Expr) -> Expr:
    """The standard normal distribution function. In its lower tail, 1 + erf would cancel."""
    if x.dtype is FLOAT64:
        size = abs(x) * (_ROOT2 / 2)
        tail = 0.5 * select(size < 0.5, 1 - _wide_small_erf(size), _wide_erfc(size))
        return select(x < 0, tail, 1 - tail)
    t = 1 / (1 + abs(x) * (_ROOT2 / 4))
    tail = 0.5 * t * _scaled_erfc(t) * exp(-0.5 * x * x)
    return select(x < 0, tail, 1 - tail)


@_primitive_if_wide
def power(base: Expr, exponent: Expr) -> Expr:
    """As C's pow. Small whole exponents multiply, so that results which a float can hold are exact."""
    size = abs(exponent)
    is_whole = (unary("floor", size) == size) & ~is_nan(size)
    count = cast(binary("min", size, 2.0**24), INT32)
    multiplied = whole_power(select(exponent < 0, 1 / base, base), count & 31)
    is_small = is_whole & (size < 32)
    if is_small.kind == "const" and is_small.value:
        return multiplied
    magnitude = select(size_bits(base) == _ONE, 1, exp2(exponent * log2(abs(base))))
    signed = select(is_whole & ((count & 1) == 1), copysign(magnitude, base), magnitude)
    is_complex = (base < 0) & is_finite(base) & ~is_whole
    return select(is_small, multiplied, select(is_complex, math.nan, signed))


def half_power(base: Expr, halves: int) -> Expr:
    """`power` for an odd number of halves, from one root and a few products."""
    root = (sqrt if halves > 0 else rsqrt)(abs(base))
    return select((base < 0) & is_finite(base), math.nan, whole_power(root, wrap(abs(halves))))


def cbrt(x: Expr) -> Expr:
    """A guess from the logarithm, and one step of Newton's method."""
    guess = exp2(log2(abs(x)) * (1 / 3))
    root = guess + (abs(x) / (guess * guess) - guess) * (1 / 3)
    return select(is_finite(x) & (x != 0), copysign(root, x), x)


def _half_exp(size: Expr) -> Expr:
    """exp(size) / 2, which is finite for a little longer than exp(size) is."""
    return exp(select(size > 80, size - 1, size)) * select(size > 80, math.e / 2, 0.5)


@_primitive_if_wide
def sinh(x: Expr) -> Expr:
    half = _half_exp(abs(x))
    return copysign(select(abs(x) < 1, _small_sinh(x), half - 0.25 / half), x)


@_primitive_if_wide
def cosh(x: Expr) -> Expr:
    half = _half_exp(abs(x))
    return half + 0.25 / half


@_primitive_if_wide
def tanh(x: Expr) -> Expr:
    small = exp(-2 * abs(x))
    return copysign(select(abs(x) < 0.55, _small_tanh(x), (1 - small) / (1 + small)), x)


def _log1p_or_double(size: Expr, argument: Expr) -> Expr:
    """log1p(argument), or log(2 size) for a size so large that this is the same and its square may overflow."""
    is_large = size > (2.0**54 if size.dtype is FLOAT64 else 2.0**26)
    return log1p(select(is_large, size, argument)) + select(is_large, wrap(_LN2, size.dtype), 0)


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


def high_word(a: Expr, b: Expr) -> Expr:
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
    high = digits * first + high_word(digits, second) + cast(low < spill, UINT32)
    quarters = (high + 2**29) >> 30
    turns = cast(cast(high - (quarters << 30), INT32), FLOAT32) + cast(low, FLOAT32) * 2.0**-32
    angle = select(is_finite(x), turns * (math.tau * 2.0**-32), math.nan)
    is_small = abs(x) < math.pi / 4
    return select(is_small, 0, quarters), select(is_small, abs(x), angle)


def negated_where(condition: Expr, x: Expr) -> Expr:
    """By its bits, since -x may lose the sign of zero."""
    bits = bitcast(x, dtypes.unsigned(x.dtype))
    return bitcast(bits ^ (cast(condition, bits.dtype) << (8 * x.dtype.itemsize - 1)), x.dtype)


def _sine(quarters: Expr, angle: Expr) -> Expr:
    return negated_where((quarters & 2) != 0, select(quarters & 1, _small_cos(angle), _small_sin(angle)))


@_primitive_if_wide
def sin(x: Expr) -> Expr:
    return negated_where(signbit(x), _sine(*_quarter_turns(x)))


@_primitive_if_wide
def cos(x: Expr) -> Expr:
    quarters, angle = _quarter_turns(x)
    return _sine(quarters + 1, angle)


def root_of_unity(power: Expr, n: Value, dtype: DType = FLOAT32) -> Index:
    """The real and imaginary parts of exp(2πi power / n). Whole quarter turns go in integers, so they are exact."""
    unit = divide(math.pi / 2, n)
    quarters = cast(unary("floor", cast(power, FLOAT32) * (unit * (8 / math.pi)) + 0.5), INT32)
    if dtype is FLOAT32:
        angle = cast(4 * power - quarters * n, FLOAT32) * unit
        return _sine(quarters + 1, angle), _sine(quarters, angle)
    sine = sin(cast(4 * power - quarters * n, dtype) / n * (math.pi / 2))
    cosine = sqrt(1 - sine * sine)  # within an eighth of a turn this loses nothing, and is far shorter
    return tuple(negated_where((k & 2) != 0, select(k & 1, cosine, sine)) for k in (quarters + 1, quarters))


def complex_product(x: Index, y: Index) -> Index:
    return x[0] * y[0] - x[1] * y[1], x[0] * y[1] + x[1] * y[0]


def tan(x: Expr) -> Expr:
    return sin(x) / cos(x)


def _first_quadrant_angle(y: Expr, x: Expr) -> Expr:
    """atan(y / x) for y and x that are not negative. It is 0 at the origin."""
    is_steep = y > x
    low, high = select(is_steep, x, y), select(is_steep, y, x)
    scale = divisor_scale(high)
    angle = _small_atan(select(low == high, cast(high > 0, FLOAT32), low * scale / (high * scale)))
    return select(is_steep, math.pi / 2 - angle, angle)


@_primitive_if_wide
def atan2(y: Expr, x: Expr) -> Expr:
    angle = _first_quadrant_angle(abs(y), abs(x))
    return select(either_nan(x, y), math.nan, copysign(select(signbit(x), math.pi - angle, angle), y))


def atan(x: Expr) -> Expr:
    return atan2(x, wrap(1.0))


def _other_leg(x: Expr) -> Expr:
    """√(1 - x²), in the form that stays accurate near ±1."""
    return select(abs(x) > 1, math.nan, sqrt((1 - x) * (1 + x)))


def asin(x: Expr) -> Expr:
    return atan2(x, _other_leg(x))


def acos(x: Expr) -> Expr:
    return atan2(_other_leg(x), x)
