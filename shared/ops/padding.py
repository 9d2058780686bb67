"""Padding, and the moves between space and batch that are built on it."""

from collections.abc import Sequence
from math import prod

from twinshade.shared.definitions.forms import Input, Map, Uniform
from twinshade.shared.definitions.op import planewise_op
from twinshade.shared.expressions import indices
from twinshade.shared.expressions.expr import Expr, Value
from twinshade.shared.expressions.scalar import clamp, minimum
from twinshade.shared.expressions.simplify import select
from twinshade.shared.shapes import Shape

Widths = tuple[tuple[int, int], ...]
MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


def source_index(i: Expr, n: int, mode: str) -> Expr:
    """The index on an axis of length `n` that a mode reads for `i`, which may lie outside it."""
    if mode == "constant" or 0 <= i.lo <= i.hi < n:
        return i
    if mode == "edge" or n == 1:
        return clamp(i, 0, n - 1)
    if mode == "wrap":
        return i % n
    repeat = int(mode == "symmetric")  # whether the edge comes twice
    period = 2 * (n - 1 + repeat)
    is_near = i.lo > -n and i.hi < period  # then one reflection is enough
    folded = select(i < 0, -repeat - i, i) if is_near else i % period
    return minimum(folded, period - repeat - folded)


def padded(x: Input, index: Sequence[Expr], widths: Widths, mode: str = "constant", fill: Value = 0) -> Expr:
    """The element at an index of `x` padded."""
    source = [source_index(i - before, n, mode) for i, (before, _), n in zip(index, widths, x.shape, strict=True)]
    return x.get(source, fill) if mode == "constant" else x[source]


def padded_shape(shape: Shape, widths: Widths) -> Shape:
    return tuple(before + n + after for n, (before, after) in zip(shape, widths, strict=True))


@planewise_op
def pad(x: Input, fill: Uniform, widths: Widths, mode: str) -> Map:
    return Map(padded_shape(x.shape, widths), x.dtype, lambda *index: padded(x, index, widths, mode, fill))


@planewise_op
def space_to_batch_nd(x: Input, block: Shape, paddings: Widths) -> Map:
    count = len(block)
    widths = ((0, 0), *paddings, *[(0, 0)] * (x.ndim - count - 1))
    batch, *sizes = padded_shape(x.shape, widths)
    shape = (batch * prod(block), *(n // b for n, b in zip(sizes, block, strict=False)), *sizes[count:])

    def element(first: Expr, *rest: Expr) -> Expr:
        *offsets, image = indices.unravel(first, (*block, batch))
        space = [i * b + offset for i, b, offset in zip(rest, block, offsets, strict=False)]
        return padded(x, (image, *space, *rest[count:]), widths)

    return Map(shape, x.dtype, element)


@planewise_op
def batch_to_space_nd(x: Input, block: Shape, crops: Widths) -> Map:
    count, batch = len(block), x.shape[0] // prod(block)
    sizes = [n * b - sum(crop) for n, b, crop in zip(x.shape[1:], block, crops, strict=False)]

    def element(image: Expr, *rest: Expr) -> Expr:
        space = [i + before for i, (before, _) in zip(rest, crops, strict=False)]
        first = indices.ravel([*(i % b for i, b in zip(space, block, strict=True)), image], (*block, batch))
        return x[first, *(i // b for i, b in zip(space, block, strict=True)), *rest[count:]]

    return Map((batch, *sizes, *x.shape[count + 1 :]), x.dtype, element)
