"""Sliding windows over channels-last arrays, (batch, *space, channels), in any number of dimensions.

    space      . . 0 1 2 3 4 .        padding (2, 1)
    place 0    a   b   c              size 3, dilation 2: the taps are a, b and c
    place 1        a   b   c          stride 2

`patches` is a view, so a reduction over its taps is a pool that reads the image directly.
"""

from math import prod
from typing import NamedTuple

from twinshade.shared.definitions.forms import Input, Map, Reduce, Uniform
from twinshade.shared.definitions.op import op, planewise_op
from twinshade.shared.dtypes import BOOL, FLOAT32
from twinshade.shared.expressions import indices, scalar
from twinshade.shared.expressions.expr import Expr, Index, const
from twinshade.shared.expressions.simplify import select
from twinshade.shared.shapes import Shape, ceil_div


class Slide(NamedTuple):
    """A window's way along one axis of `length` cells, on which it stops at `places` places."""

    length: int
    places: int
    size: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def step(self) -> int:
        """How far apart the places are that may cover one cell."""
        return self.dilation if self.stride == 1 else 1

    @property
    def overlap(self) -> int:
        """How many places may cover one cell."""
        return ceil_div((self.size - 1) * self.dilation + 1, self.stride * self.step)


class Window(tuple[Slide, ...]):
    """A slide for each spatial axis."""

    @property
    def space(self) -> Shape:
        return tuple(slide.length for slide in self)

    @property
    def places(self) -> Shape:
        return tuple(slide.places for slide in self)

    @property
    def size(self) -> Shape:
        return tuple(slide.size for slide in self)

    @property
    def strides(self) -> Shape:
        return tuple(slide.stride for slide in self)

    @property
    def overlaps(self) -> Shape:
        return tuple(slide.overlap for slide in self)

    def source(self, place: Index, tap: Index) -> Index:
        """The cell on which a tap of the window at `place` falls."""
        return tuple(i * s.stride + k * s.dilation - s.before for i, k, s in zip(place, tap, self, strict=True))

    def covering(self, cell: Index, turn: Index) -> tuple[Index, Index, Expr]:
        """A place and a tap that may fall on `cell`, and whether they do. `turn` runs over `overlaps`."""
        place, tap, falls = [], [], const(True, BOOL)
        for i, j, s in zip(cell, turn, self, strict=True):
            offset = (i + s.before) % s.stride + j * s.step * s.stride
            place.append((i + s.before) // s.stride - j * s.step)
            tap.append(offset // s.dilation)
            falls &= (offset % s.dilation == 0) & (tap[-1] < s.size)
        return tuple(place), tuple(tap), falls


@planewise_op
def patches(x: Input, fill: Uniform, window: Window) -> Map:
    """What lies under the window at each place: (batch, *places, taps, channels)."""

    def element(*index: Expr) -> Expr:
        image, *place, tap, channel = index
        return x.get((image, *window.source(tuple(place), indices.unravel(tap, window.size)), channel), fill)

    return Map((x.shape[0], *window.places, prod(window.size), x.shape[-1]), x.dtype, element)


@planewise_op
def overlap_add(x: Input, window: Window) -> Reduce:
    """The adjoint of `patches`: each cell sums the taps that fall on it."""

    def term(index: Index, turn: Index) -> Expr:
        place, tap, falls = window.covering(index[1:-1], turn)
        return select(falls, x.get((index[0], *place, indices.ravel(tap, window.size), index[-1])), 0)

    return Reduce((x.shape[0], *window.space, x.shape[-1]), x.dtype, window.overlaps, term)


@op
def tap_counts(window: Window, with_padding: bool) -> Map:
    """How many taps fall inside at each place, or 1 if none does: (*places, 1)."""

    def element(*index: Expr) -> Expr:
        count = const(1)
        for i, s in zip(index, window, strict=False):
            start = i * s.stride - s.before
            edges = (-s.before, s.length + s.after) if with_padding else (0, s.length)
            first, end = (scalar.clamp((edge - start + s.dilation - 1) // s.dilation, 0, s.size) for edge in edges)
            count *= end - first
        return scalar.maximum(count, 1)

    return Map((*window.places, 1), FLOAT32, element)
