"""Counter-based random bits: each element enciphers its own number under a key.

The cipher is Threefry-2x32 with 20 rounds (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3").
It only adds, rotates and xors 32-bit words, which every backend does exactly.
"""

from twinshade.shared import shapes
from twinshade.shared.definitions.forms import Input, Map, Uniform
from twinshade.shared.definitions.op import op
from twinshade.shared.dtypes import UINT32
from twinshade.shared.expressions import indices
from twinshade.shared.expressions.expr import Expr
from twinshade.shared.expressions.simplify import cast, select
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


def _high_product(a: Expr, b: Expr) -> Expr:
    """The upper 32 bits of a * b, from 16-bit halves."""
    a_low, a_high, b_low, b_high = a & 0xFFFF, a >> 16, b & 0xFFFF, b >> 16
    middle = a_high * b_low + ((a_low * b_low) >> 16)
    return a_high * b_high + (middle >> 16) + ((a_low * b_high + (middle & 0xFFFF)) >> 16)


@op
def scale_bits(high: Input, low: Input, span: Input) -> Map:
    """A 64-bit fraction times `span`, rounded down, so that no result is favoured by over 2⁻³². Span 0 means 2³²."""

    def element(*index: Expr) -> Expr:
        upper, n = high.broadcast(index), span.broadcast(index)
        rest = upper * n
        carry = cast(rest + _high_product(low.broadcast(index), n) < rest, UINT32)
        return select(n == 0, upper, _high_product(upper, n) + carry)

    return Map(shapes.broadcast("integers", high.shape, span.shape), UINT32, element)
