"""Eigenvalues of real symmetric tridiagonal matrices, each found by itself, a bit at a time.

As many eigenvalues lie below `x` as there are negative pivots in the elimination of `T - x I`. A guess is a float's
bits in a code that orders as the floats do, so a halving for each bit ends at a single float, however small.
"""

from twinshade.shared.definitions.forms import Input, Map, Uniform
from twinshade.shared.definitions.op import op
from twinshade.shared.dtypes import INT32, floating, is_wide
from twinshade.shared.expressions.expr import Expr, wrap
from twinshade.shared.expressions.loops import loop
from twinshade.shared.expressions.simplify import binary, bitcast, cast, select

_FAR = 2.0**100  # beyond every eigenvalue


def _tiny(x: Expr) -> float:
    return 2.0**-900 if is_wide(x.dtype) else 2.0**-100


def _decoded(code: Expr) -> Expr:
    far = bitcast(wrap(_FAR, code.dtype), code.dtype)
    size = bitcast(binary("min", select(code < 0, ~code, code), far), floating(code.dtype))
    return select(code < 0, -size, size)


@op
def bisect(codes: Input, diagonal: Input, squares: Input, group: Uniform, bits: int) -> Map:
    """Settle a group of `bits` more bits of the greatest eigenvalues, in `[batch, value]` and ascending.

    `squares` has for each row the square of the element to the left of its diagonal.
    """
    n = diagonal.shape[1]

    def count_below(batch: Expr, x: Expr) -> Expr:
        def step(i: Expr, pivot: Expr, count: Expr) -> tuple[Expr, Expr]:
            square = squares[batch, i]
            least = binary("max", square, 1.0) * _tiny(x)  # which keeps the quotient finite
            safe = select(pivot < 0, binary("min", pivot, -least), binary("max", pivot, least))
            pivot = (diagonal[batch, i] - x) - square / safe
            return pivot, count + cast(pivot < 0, INT32)

        return loop(n, (wrap(1, x.dtype), 0), step)[1]

    def element(batch: Expr, j: Expr) -> Expr:
        def halve(bit: Expr, code: Expr) -> Expr:
            guess = code ^ (wrap(1, code.dtype) << (8 * code.dtype.itemsize - 1 - group * bits - bit))
            return select(count_below(batch, _decoded(guess)) <= j + n - codes.shape[1], guess, code)

        return loop(bits, codes[batch, j], halve)

    return Map(codes.shape, codes.dtype, element)


@op
def decode(codes: Input) -> Map:
    def element(*index: Expr) -> Expr:
        value = _decoded(codes[index])
        return select(abs(value) < _tiny(value), 0.0, value)

    return Map(codes.shape, floating(codes.dtype), element)
