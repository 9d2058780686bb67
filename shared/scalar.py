"""Careful arithmetic on one element: conversions, division and ordering, as NumPy has them.

Shader built-ins differ by driver at the edges, so each function is defined once here from the
primitives that do agree. The transcendental functions are in `maths`.
"""

import math

from twinshade.shared import dtypes, indices, simplify
from twinshade.shared.dtypes import BOOL, FLOAT16, FLOAT32, INT32, UINT32, DType
from twinshade.shared.expr import Expr, Value, unify
from twinshade.shared.simplify import binary, bitcast, cast, is_nan, select, unary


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
    return select(is_nan(a), a, select(is_nan(b), b, binary(kind, a, b)))


def clamp(x: Value, lo: Value, hi: Value) -> Expr:
    return minimum(maximum(x, lo), hi)


def _magnitude(x: Expr) -> Expr:
    return cast(abs(x), UINT32)


def floor_divide(a: Expr, b: Expr) -> Expr:
    """Rounds down. An integer divided by zero is 0."""
    if a.dtype is FLOAT32:
        return unary("floor", a / b)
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
        return a - b * unary("floor", a / b)
    if a.dtype is INT32 and b.kind == "const" and b.value > 0:
        return indices.remainder(a, b.value)
    return select(b == 0, 0, a - b * floor_divide(a, b))


def power(a: Expr, b: Expr) -> Expr:
    return unary("exp2", b * unary("log2", a))
