"""Conversions to and from pairs. Each rounds once, to the nearest float, or towards zero for an integer."""

import math

from twinshade.shared.dtypes import FLOAT32, INT32, INT64, UINT64, DType, is_wide
from twinshade.shared.expressions.expr import Expr, const
from twinshade.shared.expressions.maths import negated_where
from twinshade.shared.expressions.scalar import float_parts, is_finite, signbit
from twinshade.shared.expressions.simplify import cast, is_nan, join, select, words

from .floats import parts, round_to
from .integers import shifted


def to(x: Expr, dtype: DType) -> Expr:
    if x.dtype.kind != "f" and dtype.kind != "f":
        if not is_wide(dtype):
            return cast(words(x)[0], dtype)
        low, high = words(x) if is_wide(x.dtype) else (x, x >> 31 if x.dtype is INT32 else const(0))
        return join(low, high, dtype)
    digits, exponent = _size_of(x)
    if dtype.kind != "f":
        whole = shifted(digits, exponent)
        return cast(select(signbit(x), -whole, whole), dtype)
    beyond = select(is_nan(x), math.nan, negated_where(signbit(x), const(math.inf, dtype)))
    return select(is_finite(x), round_to(dtype, digits, exponent, signbit(x)), beyond)


def _size_of(x: Expr) -> tuple[Expr, Expr]:
    if x.dtype is FLOAT32:
        digits, biased = float_parts(x)
        return cast(digits, UINT64), cast(biased, INT32) - 150
    if x.dtype.kind == "f":
        return parts(x)
    return cast(abs(cast(x, INT64)) if x.dtype.kind == "i" else x, UINT64), const(0)
