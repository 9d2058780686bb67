"""Ops that only move elements. They cost nothing once fused into whatever reads them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from twinshade.shared.contract.layout import Layout
from twinshade.shared.definitions.forms import MAX_INPUTS, Input, Map, Update
from twinshade.shared.definitions.op import planewise_op
from twinshade.shared.expressions import indices
from twinshade.shared.expressions.expr import Expr, Index, Value
from twinshade.shared.expressions.scalar import clamp
from twinshade.shared.expressions.simplify import select
from twinshade.shared.shapes import Shape
from twinshade.shared.sizes import varies


def along(items: Sequence[Any], axis: int, item: Any) -> tuple[Any, ...]:
    """A shape or an index with another entry for one axis."""
    return (*items[:axis], item, *items[axis + 1 :])


@planewise_op
def reshape(x: Input, shape: Shape) -> Map:
    if varies((*shape, *x.shape)):
        return Map(shape, x.dtype, lambda *index: x[indices.reshaped(index, shape, x.shape)])
    return Map(shape, x.dtype, lambda *index: x.flat(indices.ravel(index, shape)))


@planewise_op
def laid_out(stored: Input, shape: Shape, layout: Layout) -> Map:
    """The array whose memory is the vector `stored`. It is how a plan reads a caller's array of any length."""
    return Map(shape, stored.dtype, lambda *index: stored[layout.position(indices.ravel(index, shape))])


@planewise_op
def transpose(x: Input, axes: Shape) -> Map:
    def element(*index: Expr) -> Expr:
        return x[[index[axes.index(axis)] for axis in range(x.ndim)]]

    return Map([x.shape[axis] for axis in axes], x.dtype, element)


@planewise_op
def broadcast_to(x: Input, shape: Shape) -> Map:
    return Map(shape, x.dtype, lambda *index: x.broadcast(index))


class Region(NamedTuple):
    """A strided box in an array. Each of `moves` is an axis and a distance, by multiples of which it can shift.

    The array of its elements lacks the axes in `dropped`, which have one place each.
    """

    starts: Shape
    steps: Shape
    shape: Shape
    moves: tuple[tuple[int, int], ...] = ()
    dropped: Shape = ()

    def kept(self, items: Sequence[Any]) -> tuple[Any, ...]:
        """A shape or an index of the box, as one of the array of its elements."""
        return tuple([item for axis, item in enumerate(items) if axis not in self.dropped])

    def origin(self, within: Shape, shifts: Sequence[Input]) -> list[Value]:
        """Its first index, once shifted by a scalar for each move."""
        starts: list[Value] = list(self.starts)
        for (axis, distance), shift in zip(self.moves, shifts, strict=True):
            reach = self.starts[axis] + max(self.steps[axis], 0) * (self.shape[axis] - 1)
            starts[axis] += distance * clamp(shift[()], 0, (within[axis] - 1 - reach) // distance)
        return starts


@planewise_op
def strided_slice(x: Input, region: Region, *shifts: Input) -> Map:
    def element(*index: Expr) -> Expr:
        at = region.origin(x.shape, shifts)
        for axis, i in zip(region.kept(range(x.ndim)), index, strict=True):
            at[axis] += region.steps[axis] * i
        return x[at]

    return Map(region.kept(region.shape), x.dtype, element)


@planewise_op
def update_slice(x: Input, values: Input, region: Region, *shifts: Input) -> Update:
    def place(*index: Expr) -> list[Expr]:
        return [
            start + step * i for start, step, i in zip(region.origin(x.shape, shifts), region.steps, index, strict=True)
        ]

    def element(*index: Expr) -> Expr:
        source, kept = [], x[index]
        on_grid: Value = True
        for start, step, i in zip(region.origin(x.shape, shifts), region.steps, index, strict=True):
            distance = i - start if step > 0 else start - i
            source.append(distance // abs(step))
            on_grid = (distance % abs(step) == 0) & on_grid
        for axis in region.dropped:
            on_grid = (source[axis] == 0) & on_grid
        return select(on_grid, values.get(region.kept(source), kept), kept)

    return Update(x, element, region.shape, place, lambda *index: values[region.kept(index)])


@planewise_op
def update_runs(x: Input, new: Input, starts: Input, run: int) -> Update:
    """`new`, which differs from `x` only in runs of `run` elements. `starts` numbers them."""

    def place(which: Expr, offset: Expr) -> Index:
        return indices.unravel(clamp(starts[which], 0, x.size // run - 1) * run + offset, x.shape)

    return Update(x, lambda *index: new[index], (starts.size, run), place)


@planewise_op
def concat(axis: int, *pieces: Input) -> Map:
    length = sum(piece.shape[axis] for piece in pieces)

    def element(*index: Expr) -> Value:
        found: Value = False
        start = 0
        for piece in pieces:
            found = piece.get(along(index, axis, index[axis] - start), found)
            start += piece.shape[axis]
        return found

    return Map(along(pieces[0].shape, axis, length), pieces[0].dtype, element)


@planewise_op
def concat_at(axis: int, *given: Any) -> Map:
    """`concat` of the last arguments, told where each starts. So their lengths leave no mark on the program."""
    starts, pieces = given[:MAX_INPUTS], given[MAX_INPUTS:]

    def element(*index: Expr) -> Value:
        found: Value = False
        for start, piece in zip(starts, pieces, strict=False):
            found = select(index[axis] >= start, piece._load(along(index, axis, index[axis] - start)), found)
        return found

    return Map(along(pieces[0].shape, axis, sum(piece.shape[axis] for piece in pieces)), pieces[0].dtype, element)


concat_at.uniforms = dict.fromkeys(range(1, MAX_INPUTS + 1), "start")


@planewise_op
def roll(x: Input, shifts: Shape) -> Map:
    return Map(
        x.shape, x.dtype, lambda *index: x[[(i - s) % n for i, s, n in zip(index, shifts, x.shape, strict=True)]]
    )


@planewise_op
def diagonal(x: Input, offset: int) -> Map:
    """Of the last two axes."""
    *batch, rows, columns = x.shape
    top, left = max(-offset, 0), max(offset, 0)
    shape = (*batch, max(min(rows - top, columns - left), 0))
    return Map(shape, x.dtype, lambda *index: x[*index[:-1], index[-1] + top, index[-1] + left])


@planewise_op
def diagonal_matrix(x: Input, offset: int, rows: int, columns: int) -> Map:
    """Matrices with the last axis of `x` on a diagonal, and zeros elsewhere."""

    def element(*index: Expr) -> Expr:
        *batch, row, column = index
        return select(column - row == offset, x.get((*batch, column - max(offset, 0))), False)

    return Map((*x.shape[:-1], rows, columns), x.dtype, element)
