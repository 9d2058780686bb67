"""Careful arithmetic on one element: conversions, division and ordering, as NumPy has them.

Shader built-ins differ by driver at the edges, so each function is defined once here from the
primitives that do agree. The transcendental functions are in `maths`.
"""

import math

from twinshade.shared import dtypes
from twinshade.shared.dtypes import BOOL, FLOAT16, FLOAT32, INT32, UINT32, DType
from twinshade.shared.expressions import indices, simplify
from twinshade.shared.expressions.expr import Expr, Value, unify, wrap
from twinshade.shared.expressions.simplify import binary, bitcast, cast, is_nan, select, unary

_SIGN, _INFINITY = 0x80000000, 0x7F800000


def size_bits(x: Expr) -> Expr:
    """The bits of a float without its sign. They order as the magnitudes do, with NaN above infinity."""
    return bitcast(x, UINT32) & (_SIGN - 1)


def is_inf(x: Expr) -> Expr:
    return size_bits(x) == _INFINITY if x.dtype is FLOAT32 else wrap(False)


def is_finite(x: Expr) -> Expr:
    return size_bits(x) < _INFINITY if x.dtype is FLOAT32 else wrap(True)


def signbit(x: Expr) -> Expr:
    return (bitcast(x, INT32) if x.dtype is FLOAT32 else x) < 0


def copysign(size: Value, sign: Expr) -> Expr:
    return bitcast(size_bits(wrap(size, FLOAT32)) | (bitcast(sign, UINT32) & _SIGN), FLOAT32)


def sign(x: Expr) -> Expr:
    """-1, 0 or 1, or NaN for NaN."""
    return select(is_nan(x), x, cast(x > 0, x.dtype) - cast(x < 0, x.dtype))


def next_after(x: Expr, towards: Expr) -> Expr:
    """The neighbouring float32. Working on integers keeps denormals from being flushed."""
    here, there = order_key(x), order_key(towards)
    stepped = bitcast(x, UINT32) + cast(select((here < there) ^ signbit(x), 1, -1), UINT32)
    moved = select(here == 0, (bitcast(towards, UINT32) & _SIGN) | 1, stepped)
    return select(is_nan(x) | is_nan(towards), math.nan, select(here == there, towards, bitcast(moved, FLOAT32)))


def next_half_after(x: Expr, towards: Expr) -> Expr:
    """A value that rounds to the neighbouring float16: it lies over half a step away, and at most one."""
    start = clamp(x, -65536, 65536)
    step = maximum(abs(start) * (2**-11 + 2**-21), 2**-24)
    moved = start + select(x < towards, step, -step)
    return select(is_nan(towards) | (x == towards), towards, select(moved == 0, copysign(0, x), moved))


def order_key(x: Expr) -> Expr:
    """An int32 that orders as `x` does, with -0.0 equal to 0.0. It says nothing of NaN."""
    if x.dtype is FLOAT32:
        bits = bitcast(x, INT32)
        return select(bits < 0, -(bits & (_SIGN - 1)), bits)
    return cast(x ^ _SIGN if x.dtype is UINT32 else x, INT32)


def shift_left(x: Expr, count: Expr) -> Expr:
    """A count outside 0 to 31 shifts every bit out."""
    return select(cast(count, UINT32) < 32, x << count, 0)


def shift_right(x: Expr, count: Expr) -> Expr:
    return select(cast(count, UINT32) < 32, x >> count, select(x < 0, x >> 31, 0))


def convert(x: Expr, dtype: DType) -> Expr:
    """`x` as a value that `dtype` can store. Floats saturate to 32-bit integers, NaN to 0; integers wrap."""
    held = dtypes.register(dtype)
    if x.dtype is FLOAT32 and held.kind in "iu":
        lo, hi = dtypes.bounds(held)
        below = math.ldexp(1 - 2**-24, hi.bit_length())  # the last float32 that fits
        fitted = cast(binary("min", binary("max", x, lo), below), held)
        x = select(is_nan(x), 0, select(x > below, simplify.const(hi, held), fitted))
    x = cast(x, held)
    if dtype is FLOAT16:
        return x if _is_half(x) else _round_half(x)
    lo, hi = dtypes.bounds(dtype)
    if lo <= x.lo and x.hi <= hi:
        return x
    return ((x - lo) & (hi - lo)) + lo


def _is_half(x: Expr) -> bool:
    if x.kind == "select":
        return all(map(_is_half, x.args[1:]))
    if x.kind == "const":
        return _round_half(x) is x
    return x.kind == "load" and x.value.dtype is FLOAT16


def _round_half(x: Expr) -> Expr:
    """The nearest float16, ties to even. The built-in conversions may truncate, or flush small values."""
    bits = bitcast(x, UINT32)
    size = bits & 0x7FFFFFFF
    normal = (size + 0xFFF + ((size >> 13) & 1)) & 0xFFFFE000
    subnormal = bitcast(unary("round", abs(x) * 2.0**24) * 2.0**-24, UINT32)
    rounded = select(size < 0x38800000, subnormal, select(size < 0x477FF000, normal, 0x7F800000))
    return bitcast(select(size > 0x7F800000, 0x7FC00000, rounded) | (bits & 0x80000000), FLOAT32)


def minimum(a: Value, b: Value) -> Expr:
    """The lesser, or NaN if either is."""
    return _keeping_nan("min", *unify(a, b))


def maximum(a: Value, b: Value) -> Expr:
    """The greater, or NaN if either is."""
    return _keeping_nan("max", *unify(a, b))


def _keeping_nan(kind: str, a: Expr, b: Expr) -> Expr:
    if a.dtype is not FLOAT32:
        return binary(kind, a, b)
    if a.kind == "const":  # without a test of the bits, drivers see their own min or max here
        a, b = b, a
    return select((a < b if kind == "min" else a > b) | is_nan(a), a, b)


def clamp(x: Value, lo: Value, hi: Value) -> Expr:
    return minimum(maximum(x, lo), hi)


def divide(a: Value, b: Value) -> Expr:
    """A float quotient, rounded correctly. `/` on expressions is cheaper, but on hardware a few units off."""
    return binary("rounded_div", *(cast(wrap(x, FLOAT32), FLOAT32) for x in (a, b)))


def divisor_scale(divisor: Expr) -> Expr:
    """A factor for both sides of a division. The reciprocal of a huge divisor is denormal, and may be flushed."""
    return select(abs(divisor) > 2.0**100, 2.0**-30, 1)


def _magnitude(x: Expr) -> Expr:
    return cast(abs(x), UINT32)


def floor_divide(a: Expr, b: Expr) -> Expr:
    """Rounds down. An integer divided by zero is 0."""
    if a.dtype is FLOAT32:
        return _floor_divide_floats(a, b)
    if a.dtype is BOOL:
        a, b = cast(a, INT32), cast(b, INT32)
    if a.dtype is INT32 and b.kind == "const" and b.value > 0:
        return indices.quotient(a, b.value)
    # Signed division differs by driver, so divide the magnitudes.
    whole = cast(binary("div", _magnitude(a), binary("max", _magnitude(b), 1)), a.dtype)
    floored = select((a < 0) ^ (b < 0), -whole - cast(whole * b + a != 0, a.dtype), whole)
    return select(b == 0, 0, floored)


def remainder(a: Expr, b: Expr) -> Expr:
    """Takes the sign of the divisor. An integer modulo zero is 0."""
    if a.dtype is FLOAT32:
        rest = truncated_remainder(a, b)
        return copysign(select(_overshoots(rest, b), rest + b, rest), b)
    if a.dtype is INT32 and b.kind == "const" and b.value > 0:
        return indices.remainder(a, b.value)
    return select(b == 0, 0, a - b * floor_divide(a, b))


def _overshoots(rest: Expr, divisor: Expr) -> Expr:
    """Whether a division that rounded towards zero, and left `rest`, rounded up."""
    return (size_bits(rest) != 0) & (signbit(rest) ^ signbit(divisor))


def _floor_divide_floats(a: Expr, b: Expr) -> Expr:
    """Flooring a / b would be one too high wherever the division rounds up to a whole number, as 1 / 0.1 does."""
    rest = truncated_remainder(a, b)
    scale = divisor_scale(b)
    whole = unary("round", (a - rest) * scale / (b * scale)) - cast(_overshoots(rest, b), FLOAT32)
    return select(b == 0, a / b, select(signbit(a) ^ signbit(b), -abs(whole), abs(whole)))


def truncated_remainder(a: Expr, b: Expr) -> Expr:
    """Takes the sign of the dividend, as C's does. It is exact for floats of any size."""
    if a.dtype is not FLOAT32:
        rest = cast(remainder(_magnitude(a), _magnitude(b)), a.dtype)
        return select(a < 0, -rest, rest)
    (digits, high), (modulus, low) = float_parts(a), float_parts(b)
    whole = _shifted_modulo(digits, (high - low) & 255, binary("max", modulus, 1))
    bits = bitcast(cast(whole, FLOAT32), INT32) + (cast(low, INT32) - 150) * 2**23
    denormal = cast(whole << (low - 1), INT32)
    rest = bitcast(select((whole == 0) | (bits < 2**23), denormal, bits), FLOAT32)
    defined = is_finite(a) & ~is_nan(b) & (size_bits(b) != 0)
    return select(defined, select(size_bits(a) < size_bits(b), a, copysign(rest, a)), math.nan)


def float_parts(x: Expr) -> tuple[Expr, Expr]:
    """Unsigned integers for which |x| = digits × 2 ** (exponent - 150). The digits fit 24 bits."""
    exponent = binary("max", size_bits(x) >> 23, 1)
    return size_bits(x) - ((exponent - 1) << 23), exponent


def _shifted_modulo(digits: Expr, shift: Expr, modulus: Expr) -> Expr:
    """digits × 2 ** shift modulo `modulus`, by repeated squaring, for a shift of 8 bits and numbers of 24."""

    def reduced(x: Expr) -> Expr:
        return x - binary("div", x, modulus) * modulus

    def product(p: Expr, q: Expr) -> Expr:
        # Floats guess the quotient to within 32, so what is left fits a word though the product wraps.
        guess = cast(cast(p, FLOAT32) * cast(q, FLOAT32) / cast(modulus, FLOAT32), UINT32)
        return reduced(p * q - (guess - 32) * modulus)

    scale = reduced(1 << (shift >> 3))
    for bit in (2, 1, 0):
        scale = product(scale, scale << ((shift >> bit) & 1))
    return product(scale, digits)


def whole_power(base: Expr, exponent: Expr) -> Expr:
    """By repeated squaring, for an exponent that is not negative. Its range decides the number of steps."""
    result = wrap(1, base.dtype)
    for bit in range(exponent.hi.bit_length()):
        result = select((exponent >> bit) & 1, base * result, result)
        base = base * base
    return result


def power(a: Expr, b: Expr) -> Expr:
    """Integers wrap. A negative integer exponent gives 0, unless the base is 1 or -1."""
    if a.dtype is FLOAT32:
        return maths.power(a, b)
    if a.dtype is BOOL:
        a, b = cast(a, INT32), cast(b, INT32)
    return select((b < 0) & (abs(a) != 1), 0, whole_power(a, cast(b, UINT32)))


from twinshade.shared.expressions import maths  # noqa: E402  (it builds on this module, and `**` reaches it through `power`)
