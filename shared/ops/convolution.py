"""Convolution, channels-last, in any number of dimensions: a matrix product whose rows are windows."""

from typing import NamedTuple

from twinshade.shared.expr import Expr, Index
from twinshade.shared.forms import Contraction, Input
from twinshade.shared.op import op
from twinshade.shared.shapes import Shape


class Window(NamedTuple):
    """A sliding window, with one entry for each spatial axis."""

    size: Shape
    strides: Shape
    dilations: Shape
    padding: tuple[tuple[int, int], ...]

    def output_shape(self, space: Shape) -> Shape:
        return tuple(
            max((before + n + after - (size - 1) * dilation - 1) // stride + 1, 0)
            for n, size, stride, dilation, (before, after) in zip(space, *self, strict=True)
        )

    def source(self, place: Index, tap: Index) -> Index:
        """Where a tap of the window at `place` falls in the input."""
        return tuple(
            i * stride + k * dilation - before
            for i, k, _, stride, dilation, (before, _) in zip(place, tap, *self, strict=True)
        )


@op
def conv(x: Input, weights: Input, window: Window, groups: int) -> Contraction:
    """(batch, *space, channels) by (*window, channels / groups, filters).

    The result is (batch, *space, groups, filters / groups).
    """
    batch, *space, _ = x.shape
    *_, depth, filters = weights.shape

    def factors(index: Index, k: Index) -> tuple[Expr, Expr]:
        image, *place, group, own = index
        *tap, channel = k
        pixel = x.get((image, *window.source(tuple(place), tuple(tap)), group * depth + channel))
        return pixel, weights[*k, group * (filters // groups) + own]

    shape = (batch, *window.output_shape(tuple(space)), groups, filters // groups)
    return Contraction(shape, x.dtype, (*window.size, depth), factors)
