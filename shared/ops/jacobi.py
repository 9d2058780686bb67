"""One step of Jacobi's method, which rotates pairs of rows until they are orthogonal.

Matrices are `[plane, batch, row, column]`. At step `s`, rows `i` and `j` are a pair if `i + j = s` modulo the number
of rows `n`, so `n` steps meet every pair once. Each rotation also puts the greater of its two rows first. Without
that, repeated eigenvalues took 13 sweeps in place of 5 at n = 96.
"""

from twinshade.shared.definitions.forms import Input, Map, Reduce, Uniform
from twinshade.shared.definitions.op import index_of, op
from twinshade.shared.dtypes import is_wide, signed
from twinshade.shared.expressions import scalar
from twinshade.shared.expressions.expr import Expr, Index
from twinshade.shared.expressions.simplify import binary, bitcast, cast, select, unary
from twinshade.shared.ops.planes import Number, number, update


def _wrapped(i: Expr, n: int) -> Expr:
    """`i` modulo `n`, where it is no less than `-n`."""
    return select(i < 0, i + n, i)


@op
def rotations(a: Input, step: Uniform, width: int, offset: int) -> Reduce:
    """For each pair, the tangent that diagonalizes its 2×2 part of `Y Xᴴ`.

    `Y` is the first `width` columns of `a`, and `X` as many from `offset` on. The result is the tangent's bits, of
    which the lowest says whether the rows then change places.
    """
    planes, batch, n, _ = a.shape
    rounding, words = 2.0**-53 if is_wide(a.dtype) else 2.0**-24, signed(a.dtype)

    def term(index: Index, k: Index) -> Index:
        _, b, pair = index
        i = _wrapped((step >> 1) - pair, n)
        j = _wrapped(step - i, n)
        rows = scalar.minimum(i, j), scalar.maximum(i, j)
        (yp, yq), (xp, xq) = ([number(a, b, row, first + k[0]) for row in rows] for first in (0, offset))
        between = (yp * xq.conjugate + xp * yq.conjugate) * 0.5 if offset else yp * xq.conjugate
        return (yp * xp.conjugate).real, (yq * xq.conjugate).real, *between.parts

    def tangents(sums: Index) -> Number:
        first, second, between = sums[0], sums[1], Number(sums[2:])
        gap = (first - second) * 0.5
        size = binary("max", abs(gap), between.size)
        rise, run = between / size, abs(gap) / size
        tangent = rise / (run + unary("sqrt", run * run + rise.squared_magnitude)) * select(gap < 0, -1.0, 1.0)
        is_done = between.size <= rounding * unary("sqrt", abs(first)) * unary("sqrt", abs(second))
        return between.like(0.0).where(is_done, tangent)

    def finish(sums: Index) -> Expr:
        bits = bitcast(tangents(sums).plane(index_of(shape)[0]), words)
        return (bits & ~1) | cast(sums[0] < sums[1], words)

    def merge(left: Index, right: Index) -> Index:
        return tuple(map(Expr.__add__, left, right))

    shape = (planes, batch, n // 2 + 1)
    return Reduce(shape, words, (width,), term, (0,) * (2 + planes), merge, finish)


@op
def rotate(a: Input, found: Input, step: Uniform) -> Map:
    """Apply the step's `rotations` to whole rows."""
    planes, _, n, _ = a.shape

    def element(batch: Expr, i: Expr, column: Expr) -> Number:
        j = _wrapped(step - i, n)
        pair = scalar.minimum(_wrapped((step >> 1) - i, n), _wrapped((step >> 1) - j, n))
        tangent = Number(tuple(bitcast(found[plane, batch, pair] & ~1, a.dtype) for plane in range(planes)))
        own = select((found[0, batch, pair] & 1) == 1, j, i)
        other = i + j - own
        cosine = unary("rsqrt", 1 + tangent.squared_magnitude)
        sine = tangent.where(own < other, -tangent.conjugate) * cosine
        # A small correction to the row, since a cosine rounded to 1 would lengthen it at every step.
        x, shrink = number(a, batch, own, column), sine.squared_magnitude / (1 + cosine)
        return x.where(i == j, x + (sine * number(a, batch, other, column) - x * shrink))

    return update(a, element)
