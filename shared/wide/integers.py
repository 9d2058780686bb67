"""int64 and uint64 from pairs of words, and the integer steps that the floats are built of."""

from collections.abc import Callable

from twinshade.shared.dtypes import FLOAT32, INT32, INT64, UINT32, UINT64
from twinshade.shared.expressions.expr import Expr, Value, wrap
from twinshade.shared.expressions.maths import high_word
from twinshade.shared.expressions.scalar import clamp
from twinshade.shared.expressions.simplify import bitcast, cast, join, select, unary, words

from .routines import routine


def _add(a: Expr, b: Expr) -> Expr:
    (a0, a1), (b0, b1) = words(a), words(b)
    return join(a0 + b0, a1 + b1 + cast(a0 + b0 < a0, UINT32), a.dtype)


def _sub(a: Expr, b: Expr) -> Expr:
    (a0, a1), (b0, b1) = words(a), words(b)
    return join(a0 - b0, a1 - b1 - cast(a0 < b0, UINT32), a.dtype)


def _mul(a: Expr, b: Expr) -> Expr:
    (a0, a1), (b0, b1) = words(a), words(b)
    return join(a0 * b0, high_word(a0, b0) + a0 * b1 + a1 * b0, a.dtype)


def _div(a: Expr, b: Expr) -> Expr:
    """Unsigned. Each guess in float32 is a little too low, and finds 18 more bits."""
    inverse, whole = (1 - 2.0**-19) / _roughly(b), wrap(0, UINT64)
    for _ in range(4):
        guess = _roughly(a) * inverse
        high = unary("floor", guess * 2.0**-32)
        part = join(cast(guess - high * 2.0**32, UINT32), cast(high, UINT32), UINT64)
        whole, a = whole + part, a - part * b
    return whole + cast(a >= b, UINT64)


def _roughly(x: Expr) -> Expr:
    low, high = (cast(word, FLOAT32) for word in words(x))
    return high * 2.0**32 + low


def _top(x: Expr) -> Expr:
    """The high word, which holds the sign."""
    return cast(words(x)[1], INT32 if x.dtype is INT64 else UINT32)


def _lt(a: Expr, b: Expr) -> Expr:
    return (_top(a) < _top(b)) | ((_top(a) == _top(b)) & (words(a)[0] < words(b)[0]))


def _eq(a: Expr, b: Expr) -> Expr:
    (a0, a1), (b0, b1) = words(a), words(b)
    return (a0 == b0) & (a1 == b1)


def _min(a: Expr, b: Expr) -> Expr:
    return select(a < b, a, b)


def _max(a: Expr, b: Expr) -> Expr:
    return select(a < b, b, a)


def _shl(a: Expr, count: Expr) -> Expr:
    (low, high), part = words(a), count & 31
    high = (high << part) | (low >> 1 >> (part ^ 31))
    return join(select(count < 32, low << part, 0), select(count < 32, high, low << part), a.dtype)


def _shr(a: Expr, count: Expr) -> Expr:
    (low, high), top, part = words(a), _top(a), count & 31
    moved, fill = (cast(x, UINT32) for x in (top >> cast(part, top.dtype), top >> 31 if a.dtype is INT64 else wrap(0)))
    low = (low >> part) | (high << 1 << (part ^ 31))
    return join(select(count < 32, low, moved), select(count < 32, moved, fill), a.dtype)


PRIMITIVES: dict[str, Callable[..., Expr]] = {
    function.__name__[1:]: function for function in (_add, _sub, _mul, _div, _lt, _eq, _min, _max, _shl, _shr)
}


@routine
def leading_zeros(x: Expr) -> Expr:
    """Junk for 0. With the bit below the top one cleared, the conversion to float32 cannot round up."""
    low, high = words(x)
    word = select(high == 0, low, high)
    return select(high == 0, 190, 158) - (bitcast(cast(word & ~(word >> 1), FLOAT32), INT32) >> 23)


@routine
def high_product(a: Expr, b: Expr) -> Expr:
    """The upper half of the 128-bit product."""
    (a0, a1), (b0, b1) = ([join(word, 0, UINT64) for word in words(x)] for x in (a, b))
    first = a0 * b1 + _upper(a0 * b0)
    second = a1 * b0 + join(words(first)[0], 0, UINT64)
    return a1 * b1 + _upper(first) + _upper(second)


def _upper(x: Expr) -> Expr:
    return join(words(x)[1], 0, UINT64)


@routine
def shifted(x: Expr, exponent: Expr) -> Expr:
    """The low 64 bits of x × 2 ** exponent, rounded down."""
    return select(abs(exponent) < 64, select(exponent < 0, x >> -exponent, x << exponent), 0)


def jammed(x: Expr, count: Value) -> Expr:
    """`x >> count`, with its last bit set if any were lost, so that it rounds as the exact value would."""
    kept = x >> (count := clamp(count, 0, 63))
    return kept | cast(kept << count != x, UINT64)


def long_division(a: Expr, b: Expr, bits: int) -> tuple[Expr, Expr]:
    """The quotient and remainder of a × 2 ** bits by b, where 2⁵² ≤ b < 2⁵⁵ and a < 2b.

    Float32 guesses a quarter of the bits at a time. The remainder may go negative, and is right though it wraps.
    """
    rest, b, whole, width = cast(a, INT64), cast(b, INT64), wrap(0, INT64), bits // 4
    inverse = 2.0**width / cast(cast(b >> 26, INT32), FLOAT32)
    for _ in range(4):
        digit = nearest(cast(cast(rest >> 26, INT32), FLOAT32) * inverse)
        whole, rest = (whole << width) + digit, (rest << width) - digit * b
    return cast(whole - cast(rest < 0, INT64), UINT64), select(rest < 0, rest + b, rest)


def nearest(x: Expr) -> Expr:
    """A small float32 as an int64."""
    return cast(cast(unary("round", x), INT32), INT64)
