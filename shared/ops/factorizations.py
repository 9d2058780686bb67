"""Single steps of the direct factorizations: Gauss, Cholesky and Householder.

Matrices are `[plane, batch, row, column]`. The step `k` is a uniform, so all steps share their programs.
"""

from math import nan

from twinshade.shared.definitions.forms import Input, Map, Reduce, Uniform
from twinshade.shared.definitions.op import op
from twinshade.shared.dtypes import FLOAT32, INT32
from twinshade.shared.expressions import scalar
from twinshade.shared.expressions.expr import Expr, Index
from twinshade.shared.expressions.simplify import bitcast, select, unary
from twinshade.shared.ops.planes import Number, number, update

_NEGLIGIBLE = 1e-30  # a sum of squares that is near underflow, in a column that began with a size of about 1


@op
def balancing_factor(x: Input, exponent: int) -> Map:
    """The power of two that brings `x` to about `2**exponent`, as far as a normal float32 can."""

    def element(*index: Expr) -> Expr:
        own = ((bitcast(x[index], INT32) >> 23) & 0xFF) - 127
        wanted = select((own == -127) | (own == 128), 0, exponent - own)
        return bitcast((scalar.clamp(wanted, -126, 126) + 127) << 23, FLOAT32)

    return Map(x.shape, FLOAT32, element)


@op
def pivot_sizes(a: Input, k: Uniform) -> Map:
    """How good a pivot each row offers in column `k`."""
    return Map(a.shape[1:3], FLOAT32, lambda batch, i: select(i >= k, number(a, batch, i, k).size, -1.0))


@op
def eliminate(a: Input, pivot_rows: Input, k: Uniform) -> Map:
    """Swap the pivot's row into row `k`, and clear the column under it.

    The row that moves down is negated, which keeps the determinant without a count of the swaps.
    """

    def element(batch: Expr, i: Expr, j: Expr) -> Number:
        p = pivot_rows[batch]
        moved = (i == p) & (p != k)
        source = select(moved, k, i)
        pivot, above = number(a, batch, p, k), number(a, batch, p, j)
        own, zero = number(a, batch, source, j), pivot.like(0.0)
        ratio = zero.where(pivot.size == 0, number(a, batch, source, k) / pivot)
        cleared = (own - ratio * above) * select(moved, -1.0, 1.0)
        return own.where(i < k, above.where(i == k, cleared.where(j > k, zero)))

    return update(a, element)


@op
def substitute(x: Input, upper: Input, k: Uniform) -> Map:
    """Solve row `k` of an upper triangular system, and take it out of the rows above."""

    def element(batch: Expr, i: Expr, j: Expr) -> Number:
        own, solved = number(x, batch, i, j), number(x, batch, k, j) / number(upper, batch, k, k)
        return own.where(i > k, solved.where(i == k, own - number(upper, batch, i, k) * solved))

    return update(x, element)


@op
def cholesky_step(a: Input, k: Uniform) -> Map:
    """Finish column `k` of the factor, and take it out of the lower triangle to its right."""

    def element(batch: Expr, i: Expr, j: Expr) -> Number:
        own, pivot = number(a, batch, i, j), a[0, batch, k, k]
        root = select(pivot > 0, unary("sqrt", pivot), nan)
        column = own.like(root).where(i == k, own / root)
        rest = own - number(a, batch, i, k) / pivot * number(a, batch, j, k).conjugate
        return own.like(0.0).where(j > i, own.where(j < k, column.where(j == k, rest)))

    return update(a, element)


@op
def tail_squares(a: Input, k: Uniform) -> Reduce:
    """The sum of squares under the diagonal in column `k`."""

    def term(index: Index, i: Index) -> Expr:
        return select(i[0] > k, number(a, *index, *i, k).squared_magnitude, 0.0)

    return Reduce(a.shape[1:2], FLOAT32, a.shape[2:3], term)


@op
def reflector(a: Input, tails: Input, k: Uniform) -> Map:
    """Vectors `v` and `w`, as two rows, such that `I - v wᴴ` clears column `k` under a real diagonal.

    The signs are LAPACK's, so that the factors are NumPy's.
    """

    def element(plane: Expr, batch: Expr, which: Expr, i: Expr) -> Expr:
        head = number(a, batch, k, k)
        length = unary("sqrt", tails[batch] + head.squared_magnitude)
        diagonal = select(head.real < 0, length, -length)
        gap, zero = head - head.like(diagonal), head.like(0.0)
        v = head.like(1.0).where(i == k, number(a, batch, i, k) / gap)
        is_clear = sum((part * part for part in head.parts[1:]), tails[batch]) < _NEGLIGIBLE
        return zero.where(is_clear | (i < k), v.where(which == 0, v * gap / -diagonal)).plane(plane)

    return Map((*a.shape[:2], 2, a.shape[2]), FLOAT32, element)


@op
def project(x: Input, vectors: Input, which: Uniform) -> Reduce:
    """The dot product of one of a reflector's vectors with each column of `x`."""

    def term(index: Index, i: Index) -> Expr:
        plane, batch, j = index
        return (number(vectors, batch, which, *i).conjugate * number(x, batch, *i, j)).plane(plane)

    return Reduce((*x.shape[:2], x.shape[3]), FLOAT32, x.shape[2:3], term)


@op
def reflect(x: Input, vectors: Input, projections: Input, which: Uniform) -> Map:
    """`x` less the outer product of one of a reflector's vectors with the projections on the other."""
    return update(x, lambda b, i, j: number(x, b, i, j) - number(vectors, b, which, i) * number(projections, b, j))
