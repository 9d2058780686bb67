"""Steps of Gauss's and Cholesky's factorizations, and of substitution. All steps of a kind share their programs.

Matrices are `[plane, batch, row, column]`, and a panel holds a few dozen of their rows or columns, each as a row.
Launches are what a panel's steps cost, so one op takes several. Each step turns one formula for the panel's elements
into the next, and every element works out the few pivots for itself.
"""

from collections.abc import Callable
from functools import cache, partial, reduce
from math import nan
from typing import TypeAlias

import numpy as np

from twinshade.shared.definitions.forms import Input, Map, Reduce, Uniform
from twinshade.shared.definitions.op import op
from twinshade.shared.dtypes import INT32, bounds, signed
from twinshade.shared.expressions import scalar
from twinshade.shared.expressions.expr import Expr, Index, wrap
from twinshade.shared.expressions.simplify import bitcast, cast, select, unary
from twinshade.shared.ops.planes import Number, number, update

Panel: TypeAlias = Callable[[Expr, Expr], Number]


@op
def balancing_factor(x: Input, exponent: int) -> Map:
    """The power of two that brings `x` to about `2**exponent`, as far as a normal float can."""
    info = np.finfo(x.dtype)
    bias = info.maxexp - 1

    def element(*index: Expr) -> Expr:
        own = ((bitcast(x[index], signed(x.dtype)) >> info.nmant) & (2 * bias + 1)) - bias
        wanted = select((own == -bias) | (own == bias + 1), 0, exponent - own)
        return bitcast((scalar.clamp(wanted, 1 - bias, bias - 1) + bias) << info.nmant, x.dtype)

    return Map(x.shape, x.dtype, element)


@op
def pivot_sizes(a: Input, k: Uniform) -> Map:
    """How good a pivot each row offers in column `k`."""
    return Map(a.shape[1:3], a.dtype, lambda batch, i: select(i >= k, number(a, batch, i, k).size, -1.0))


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
        ratio = zero.where(pivot.is_zero, number(a, batch, source, k) / pivot)
        cleared = (own - ratio * above) * select(moved, -1.0, 1.0)
        return own.where(i < k, above.where(i == k, cleared.where(j > k, zero)))

    return update(a, element)


def _eliminated(panel: Panel, k: Expr, p: Expr, is_open: Callable[[Expr], Expr]) -> Panel:
    """After multiples of row `p` have cleared column `k` of the open rows, which keep those multiples there."""
    pivot = panel(k, p)
    divisor = pivot.like(1.0).where(pivot.is_zero, pivot)  # under a pivot of 0 there are only zeros

    @cache
    def element(c: Expr, i: Expr) -> Number:
        ratio = (panel(k, i) / divisor).where(is_open(i), pivot.like(0.0))
        return (-ratio).where((c == k) & is_open(i), panel(c, i) - ratio * panel(c, p))

    return element


def _is_open(a: Input, batch: Expr, pivots: list[Expr], i: Expr) -> Expr:
    """Whether a row has not been a pivot, and is none of `pivots`."""
    return reduce(Expr.__and__, (i != p for p in pivots), a[0, batch, a.shape[2] - 1, i] == a.shape[3])


@op
def pivot_row(a: Input, *earlier: Input) -> Reduce:
    """The open row with the largest element in the panel's next column, given the pivots of the `earlier` ones.

    Each column finds it for itself, so that the searches and `eliminate_in_panel` can be one row kernel.
    """
    closed = bounds(signed(a.dtype))[0]  # less than the bits of any size

    def term(index: Index, i: Index) -> Index:
        batch, rows = index[1], [p[index] for p in earlier]
        panel: Panel = partial(number, a, batch)
        for k, p in enumerate(rows):
            panel = _eliminated(panel, wrap(k), p, lambda _: wrap(True))  # only open rows count here
        size = bitcast(panel(wrap(len(rows)), *i).size, signed(a.dtype))  # so that even NaN beats a closed row
        return select(_is_open(a, batch, rows, *i), size, closed), *i

    def merge(left: Index, right: Index) -> Index:
        wins = (left[0] > right[0]) | ((left[0] == right[0]) & (left[1] < right[1]))
        return tuple(select(wins, x, y) for x, y in zip(left, right, strict=True))

    return Reduce(a.shape[:3], INT32, a.shape[3:], term, (closed, 0), merge, lambda best: best[1])


@op
def eliminate_in_panel(a: Input, first: Uniform, group: Uniform, *pivots: Input) -> Map:
    """A group of Gauss's steps, in the first columns of a panel that began at step `first`. Those then go behind.

    Rows stay where they are. The panel has one more vector, which holds the step at which each row was the pivot, or
    for one that is still open the number of rows. Where a row has been cleared, it holds what multiple of that pivot's
    row has been added to it, counting the rows as they were before the panel.
    """
    width, step = a.shape[2] - 1, first + group * len(pivots)

    def element(plane: Expr, batch: Expr, c: Expr, i: Expr) -> Expr:
        rows = [p[plane, batch, c] for p in pivots]

        def is_open(count: int, row: Expr) -> Expr:
            return _is_open(a, batch, rows[:count], i) if row is i else wrap(True)  # any other is a later pivot

        panel: Panel = partial(number, a, batch)
        turn = a[plane, batch, width, i]
        for k, p in enumerate(rows):
            panel = _eliminated(panel, wrap(k), p, partial(is_open, k + 1))
            turn = select(i == p, cast(step + k, a.dtype), turn)
        return select(c == width, turn, panel((c + len(rows)) % width, i).plane(plane))

    return Map(a.shape, a.dtype, element)


def _steps(group: Expr, steps: int, width: int) -> list[Expr]:
    """The numbers of a group's steps. With bounds, comparisons among them simplify away."""
    first = scalar.clamp(group, 0, width // steps - 1) * steps
    return [first + n for n in range(steps)]


def _by_side(c: Expr, k: Expr, before: Number, at: Number, after: Number) -> Number:
    return before.where(c < k, after.where(c > k, at))


def _substituted(panel: Panel, upper: Panel, k: Expr, singular: bool) -> Panel:
    pivot = upper(k, k)

    @cache
    def element(c: Expr, j: Expr) -> Number:
        own, solved = panel(c, j), panel(k, j) / pivot
        if singular:
            own, solved = own.like(0.0).where(pivot.is_zero, own), panel(k, j).where(pivot.is_zero, solved)
        return _by_side(c, k, own - upper(c, k) * solved, solved, own)

    return element


@op
def substitute(x: Input, upper: Input, group: Uniform, steps: int, singular: bool) -> Map:
    """Solve some rows of an upper triangular system, from the last, and take them out of the rows above.

    With `singular`, a pivot of 0 multiplies the whole solution instead of dividing its row.
    """

    def element(batch: Expr, c: Expr, j: Expr) -> Number:
        panel: Panel = partial(number, x, batch)
        for k in reversed(_steps(group, steps, x.shape[2])):
            panel = _substituted(panel, partial(number, upper, batch), k, singular)
        return panel(c, j)

    return update(x, element)


def _reduced(panel: Panel, first: Expr, k: Expr) -> Panel:
    """After column `k` has been taken out of those to its right. Only the lower triangle counts."""
    pivot = panel(k, first + k).real

    @cache
    def element(c: Expr, i: Expr) -> Number:
        own = panel(c, i)
        return (own - panel(k, i) * (panel(k, first + c).conjugate / select(pivot > 0, pivot, nan))).where(c > k, own)

    return element


@op
def cholesky_steps(a: Input, first: Uniform, group: Uniform, steps: int) -> Map:
    """Take some columns out of the rest, in a panel of the matrix's columns from `first` on. They stay unscaled."""

    def element(batch: Expr, c: Expr, i: Expr) -> Number:
        panel: Panel = partial(number, a, batch)
        for k in _steps(group, steps, a.shape[2]):
            panel = _reduced(panel, first, k)
        return panel(c, i)

    return update(a, element)


@op
def cholesky_columns(a: Input, first: Uniform) -> Map:
    """The factor's columns, from a panel that has had all its steps."""

    def element(batch: Expr, c: Expr, i: Expr) -> Number:
        own, pivot = number(a, batch, c, i), a[0, batch, c, first + c]
        root = select(pivot > 0, unary("sqrt", pivot), nan)
        return _by_side(i, first + c, own.like(0.0), own.like(root), own / root)

    return update(a, element)
