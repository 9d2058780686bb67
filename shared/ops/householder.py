"""One of Householder's reflections, applied to every row of a matrix.

Matrices are `[plane, batch, row, column]`. The reflection is the `I - τ v vᴴ` that clears row `k` of `source` after
position `d`, and leaves a real number there. Each row works it out for itself, so the three ops make one row kernel.
"""

from twinshade.shared.definitions.forms import Input, Map, Reduce, Uniform
from twinshade.shared.definitions.op import op
from twinshade.shared.dtypes import is_wide
from twinshade.shared.expressions.expr import Expr, Index
from twinshade.shared.expressions.simplify import select, unary
from twinshade.shared.ops.planes import Number, number

# A sum of squares that is near underflow, in a matrix that began with a size of at least 1.
_NEGLIGIBLE, _WIDE_NEGLIGIBLE = 1e-30, 1e-290


class _Reflection:
    """The signs are LAPACK's, so that the factors of `qr` are NumPy's."""

    def __init__(self, source: Input, batch: Expr, k: Expr, d: Expr, tail: Expr) -> None:
        self._source, self._row, self._d = source, (batch, k), d
        head = number(source, batch, k, d)
        length = unary("sqrt", tail + head.squared_magnitude)
        diagonal = head.like(select(head.real < 0, length, -length))
        negligible = _WIDE_NEGLIGIBLE if is_wide(source.dtype) else _NEGLIGIBLE
        is_clear = sum((part * part for part in head.parts[1:]), tail) < negligible
        self.head = head.where(is_clear, diagonal)
        self.tau = head.like(0.0).where(is_clear, (diagonal - head).conjugate / diagonal.real)
        self._scale = head.like(0.0).where(is_clear, head.like(1.0) / (head - diagonal))

    def v(self, i: Expr) -> Number:
        tail = number(self._source, *self._row, i) * self._scale
        return tail.where(i > self._d, tail.like(select(i == self._d, 1.0, 0.0)))


@op
def tail_squares(source: Input, k: Uniform, d: Uniform, rows: int) -> Reduce:
    """The sum of the squares that are to be cleared, once for each plane of so many rows."""

    def term(index: Index, i: Index) -> Expr:
        return select(i[0] > d, number(source, index[1], k, *i).squared_magnitude, 0.0)

    return Reduce((*source.shape[:2], rows), source.dtype, source.shape[3:], term)


@op
def project(x: Input, source: Input, tails: Input, k: Uniform, d: Uniform) -> Reduce:
    """The multiple of `v` that each row of `x` loses."""

    def term(index: Index, i: Index) -> Expr:
        plane, batch, row = index
        reflection = _Reflection(source, batch, k, d, tails[index])
        return (reflection.v(*i).conjugate * reflection.tau * number(x, batch, row, *i)).plane(plane)

    return Reduce(x.shape[:3], x.dtype, x.shape[3:], term)


@op
def reflect(x: Input, source: Input, tails: Input, projections: Input, k: Uniform, d: Uniform, offset: int) -> Map:
    """The rows after `k`, reflected. Row `k` keeps `v` where it was cleared, and with an `offset` the row so far
    below it becomes `τ v`."""

    def element(plane: Expr, batch: Expr, row: Expr, i: Expr) -> Expr:
        reflection = _Reflection(source, batch, k, d, tails[plane, batch, row])
        own, v = number(x, batch, row, i), reflection.v(i)
        cleared = own.where(i < d, reflection.head.where(i == d, v))
        new = own.where(row < k, cleared.where(row == k, own - v * number(projections, batch, row)))
        return ((v * reflection.tau).where(row == k + offset, new) if offset else new).plane(plane)

    return Map(x.shape, x.dtype, element)
