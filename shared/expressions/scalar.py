"""Careful arithmetic on one element: conversions, division and ordering, as NumPy has them.

Shader built-ins differ by driver at the edges, so each function is defined once here from the
primitives that do agree. The transcendental functions are in `maths`.
"""

import math
from collections.abc import Callable

import numpy as np

from twinshade.shared import dtypes
from twinshade.shared.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, INT32, UINT32, DType, signed, unsigned
from twinshade.shared.expressions import indices
from twinshade.shared.expressions.expr import Expr, Value, const, floats, unify, wrap
from twinshade.shared.expressions.loops import loop
from twinshade.shared.expressions.simplify import binary, bitcast, cast, is_nan, select, size_bits, unary


def _bits(x: Expr) -> Expr:
    return bitcast(x, unsigned(x.dtype))


def _width(x: Expr) -> int:
    return 64 if dtypes.is_wide(x.dtype) else 32


def _sign_mask(x: Expr) -> int:
    return 1 << (_width(x) - 1)


def is_inf(x: Expr) -> Expr:
    return size_bits(x) == _bits(const(math.inf, x.dtype)) if x.dtype.kind == "f" else wrap(False)


def is_minus_inf(x: Expr) -> Expr:
    return _bits(x) == _bits(const(-math.inf, x.dtype)) if x.dtype.kind == "f" else wrap(False)


def is_finite(x: Expr) -> Expr:
    return size_bits(x) < _bits(const(math.inf, x.dtype)) if x.dtype.kind == "f" else wrap(True)


def either_nan(a: Expr, b: Expr) -> Expr:
    return is_nan(a) | is_nan(b)


def ordered(comparison: Callable[[Expr, Expr], Expr]) -> Callable[[Expr, Expr], Expr]:
    """The comparison, false for NaN even where fast-math makes `x == x` true or `a < b` into `!(a >= b)`."""
    return lambda a, b: comparison(a, b) & ~either_nan(a, b)


def signbit(x: Expr) -> Expr:
    return (bitcast(x, signed(x.dtype)) if x.dtype.kind == "f" else x) < 0


def copysign(size: Value, sign: Expr) -> Expr:
    size, sign = floats(size, sign)
    return bitcast(size_bits(size) | (_bits(sign) & _sign_mask(sign)), size.dtype)


def sign(x: Expr) -> Expr:
    """-1, 0 or 1, or NaN for NaN."""
    return select(is_nan(x), x, cast(x > 0, x.dtype) - cast(x < 0, x.dtype))


def next_after(x: Expr, towards: Expr) -> Expr:
    """The neighbouring float. Working on integers keeps denormals from being flushed."""
    here, there = order_key(x), order_key(towards)
    stepped = _bits(x) + cast(select((here < there) ^ signbit(x), 1, -1), unsigned(x.dtype))
    moved = select(here == 0, (_bits(towards) & _sign_mask(x)) | 1, stepped)
    return select(either_nan(x, towards), math.nan, select(here == there, towards, bitcast(moved, x.dtype)))


def next_half_after(x: Expr, towards: Expr) -> Expr:
    """A value that rounds to the neighbouring float16: it lies over half a step away, and at most one."""
    start = clamp(x, -65536, 65536)
    step = maximum(abs(start) * (2**-11 + 2**-21), 2**-24)
    moved = start + select(x < towards, step, -step)
    found = select(x == towards, towards, select(moved == 0, copysign(0, x), moved))
    return select(either_nan(x, towards), math.nan, found)


def order_key(x: Expr) -> Expr:
    """A signed integer that orders as `x` does, with -0.0 equal to 0.0. It says nothing of NaN."""
    if x.dtype.kind == "f":
        bits = bitcast(x, signed(x.dtype))
        return select(bits < 0, -(bits & (_sign_mask(x) - 1)), bits)
    return cast(x ^ _sign_mask(x) if x.dtype.kind == "u" else x, signed(x.dtype))


def shift_left(x: Expr, count: Expr) -> Expr:
    """A count that is negative, or not below the width, shifts every bit out."""
    return select(cast(count, unsigned(count.dtype)) < _width(x), x << count, 0)


def shift_right(x: Expr, count: Expr) -> Expr:
    return select(cast(count, unsigned(count.dtype)) < _width(x), x >> count, select(x < 0, x >> (_width(x) - 1), 0))


def convert(x: Expr, dtype: DType) -> Expr:
    """`x` as a value that `dtype` can store. Floats saturate to integers of 32 bits or 64, NaN to 0; integers wrap."""
    held = dtypes.register(dtype)
    if x.dtype.kind == "f" and held.kind in "iu":
        lo, hi = dtypes.bounds(held)
        below = float(np.nextafter(x.dtype.type(hi + 1), 0))  # the last float that fits
        fitted = cast(binary("min", binary("max", x, lo), below), held)
        x = select(is_nan(x), 0, select(x > below, const(hi, held), fitted))
    if dtype is FLOAT16:
        x = _rounded_to_odd(x) if x.dtype is FLOAT64 else cast(x, held)
        return x if _is_half(x) else _round_half(x)
    x = cast(x, held)
    lo, hi = dtypes.bounds(dtype)
    if lo <= x.lo and x.hi <= hi:
        return x
    return ((x - lo) & (hi - lo)) + lo


def _rounded_to_odd(x: Expr) -> Expr:
    """A float32 that rounds to the same float16 as the float64 `x` does.

    Its last bit says whether any were dropped. That is read from the bits, as a driver may skip a cast down and up.
    """
    bits, dropped = _bits(x), 2**29 - 1
    return cast(bitcast((bits | ((bits & dropped) + dropped)) >> 29 << 29, FLOAT64), FLOAT32)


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
    if a.dtype.kind != "f":
        return binary(kind, a, b)
    if a.kind == "const":  # without a test of the bits, drivers see their own min or max here
        a, b = b, a
    if b.kind == "const" and not math.isnan(b.value):
        return select((a < b if kind == "min" else a > b) | is_nan(a), a, b)
    return select(either_nan(a, b), math.nan, binary(kind, a, b))


def clamp(x: Value, lo: Value, hi: Value) -> Expr:
    return minimum(maximum(x, lo), hi)


def divide(a: Value, b: Value) -> Expr:
    """A float quotient, rounded correctly. `/` on expressions is cheaper, but on hardware a few units off."""
    return binary("rounded_div", *floats(a, b))


def divisor_scale(divisor: Expr) -> Expr:
    """A factor for both sides of a division. The reciprocal of a huge divisor is denormal, and may be flushed."""
    return wrap(1, FLOAT64) if divisor.dtype is FLOAT64 else select(abs(divisor) > 2.0**100, 2.0**-30, 1)


def _magnitude(x: Expr) -> Expr:
    return cast(abs(x), unsigned(x.dtype))


def floor_divide(a: Expr, b: Expr) -> Expr:
    """Rounds down. An integer divided by zero is 0."""
    if a.dtype.kind == "f":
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
    if a.dtype.kind == "f":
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
    whole = unary("round", (a - rest) * scale / (b * scale)) - cast(_overshoots(rest, b), a.dtype)
    return select(b == 0, a / b, select(signbit(a) ^ signbit(b), -abs(whole), abs(whole)))


def truncated_remainder(a: Expr, b: Expr) -> Expr:
    """Takes the sign of the dividend, as C's does. It is exact for floats of any size."""
    if a.dtype is FLOAT64:
        return binary("fmod", a, b)
    if a.dtype.kind != "f":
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


def _integer_power(base: Expr, exponent: Expr) -> Expr:
    if not dtypes.is_wide(base.dtype) or exponent.kind == "const":
        return whole_power(base, exponent)

    def step(bit: Expr, result: Expr, square: Expr) -> tuple[Expr, Expr]:
        return select((exponent >> bit) & 1, result * square, result), square * square

    return loop(64, (wrap(1, base.dtype), base), step)[0]  # written out, it would take seconds to compile


def power(a: Expr, b: Expr) -> Expr:
    """Integers wrap. A negative integer exponent gives 0, unless the base is 1 or -1."""
    if a.dtype.kind == "f":
        return maths.power(a, b)
    if a.dtype is BOOL:
        a, b = cast(a, INT32), cast(b, INT32)
    return select((b < 0) & (abs(a) != 1), 0, _integer_power(a, cast(b, unsigned(b.dtype))))


from twinshade.shared.expressions import maths  # noqa: E402  (it builds on this module, and `**` reaches it through `power`)
