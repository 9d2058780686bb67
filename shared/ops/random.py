"""Counter-based random bits: each element enciphers its own number under a key.

The cipher is Threefry-2x32 with 20 rounds (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3").
It only adds, rotates and xors 32-bit words, which every backend does exactly.
"""

from twinshade.shared import shapes
from twinshade.shared.definitions.forms import Input, Map, Uniform
from twinshade.shared.definitions.op import op
from twinshade.shared.dtypes import UINT32, UINT64
from twinshade.shared.expressions import indices
from twinshade.shared.expressions.expr import Expr
from twinshade.shared.expressions.simplify import cast, join, select
from twinshade.shared.shapes import Shape

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = 0x1BD11BDA


def _encipher(key: Input, a: Expr, b: Expr) -> tuple[Expr, Expr]:
    schedule = (key[0], key[1], key[0] ^ key[1] ^ _PARITY)
    a, b = a + schedule[0], b + schedule[1]
    for group in range(1, 6):
        for distance in _ROTATIONS[(group - 1) % 2]:
            a += b
            b = ((b << distance) | (b >> (32 - distance))) ^ a
        a, b = a + schedule[group % 3], b + schedule[(group + 1) % 3] + group
    return a, b


@op
def threefry(key: Input, stream: Uniform, first: Uniform, shape: Shape, word: int) -> Map:
    """One of the two words made from the counter (stream, first + the element's number)."""

    def element(*index: Expr) -> Expr:
        return _encipher(key, stream, first + cast(indices.ravel(index, shape), UINT32))[word]

    return Map(shape, UINT32, element)


@op
def joined(high: Input, low: Input) -> Map:
    return Map(high.shape, UINT64, lambda *index: join(low[index], high[index], UINT64))


def _high_product(a: Expr, b: Expr) -> Expr:
    """The upper word of a * b, from half words."""
    half = 4 * a.dtype.itemsize
    mask = 2**half - 1
    a_low, a_high, b_low, b_high = a & mask, a >> half, b & mask, b >> half
    middle = a_high * b_low + ((a_low * b_low) >> half)
    return a_high * b_high + (middle >> half) + ((a_low * b_high + (middle & mask)) >> half)


@op
def scale_bits(high: Input, low: Input, span: Input) -> Map:
    """A fraction of two words times `span`, rounded down, which favours no result by over 2⁻³². Span 0 means all."""

    def element(*index: Expr) -> Expr:
        upper, n = high.broadcast(index), span.broadcast(index)
        rest = upper * n
        carry = cast(rest + _high_product(low.broadcast(index), n) < rest, n.dtype)
        return select(n == 0, upper, _high_product(upper, n) + carry)

    return Map(shapes.broadcast("integers", high.shape, span.shape), span.dtype, element)
