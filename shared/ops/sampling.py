"""Reading channels-last images between their pixels. Coordinates are in pixels, with centres at the integers.

Along each axis a coordinate gives a few taps, whose weights are polynomials in its fraction. So the
derivative of a sample by a coordinate is another sample, and `orders` says how often along each axis.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

from twinshade.shared.definitions.forms import Input, Map
from twinshade.shared.definitions.op import op
from twinshade.shared.dtypes import FLOAT32, INT32
from twinshade.shared.expressions import indices
from twinshade.shared.expressions.expr import Expr, Index, Value, const
from twinshade.shared.expressions.scalar import clamp
from twinshade.shared.expressions.simplify import binary, cast, select, unary
from twinshade.shared.ops.padding import source_index
from twinshade.shared.shapes import Shape

# Each tap's weight, highest power first. The cubic is Keys' with a = -0.75, as in PyTorch and ONNX.
_WEIGHTS: dict[str, list[list[float]]] = {
    "nearest": [[1]],
    "nearest_even": [[1]],
    "bilinear": [[-1, 1], [1, 0]],
    "bicubic": [[-0.75, 1.5, -0.75, 0], [1.25, -2.25, 0, 1], [-1.25, 1.5, 0.75, 0], [0.75, -0.75, 0, 0]],
}
_MARGIN = 3  # this far outside the image, every tap is outside too


class Sampler(NamedTuple):
    """A key of `_WEIGHTS`, and what lies past the border.

    That is "constant" for a fill value, "edge", "symmetric" or "reflect" as in `pad`, or TF.js's "wrap".
    """

    interpolation: str
    border: str

    @property
    def width(self) -> int:
        return len(_WEIGHTS[self.interpolation])

    def taps(self, c: Expr, n: int, order: int = 0) -> list[tuple[Expr, Expr]]:
        """The indices read for a coordinate on an axis of length `n`, with their weights."""
        c, slope = self._fold(c, n)
        c = select(c > -_MARGIN, binary("min", c, n + _MARGIN), -_MARGIN)  # NaN goes outside as well
        if self.interpolation == "nearest_even":
            whole = unary("round", c)
        else:
            whole = unary("floor", c + 0.5 if self.width == 1 else c)
        # Clamping the integer as well tells the compiler its range, without which channels load one by one.
        first = clamp(cast(whole, INT32), -_MARGIN, n + _MARGIN) - (self.width - 1) // 2
        cells = [first + k for k in range(self.width)]
        if self.width > 2 and self.border in ("symmetric", "reflect"):  # fewer taps reach no further than the edge
            cells = [source_index(i, n, self.border) for i in cells]
        weights = [_polynomial(terms, c - whole, order) for terms in _WEIGHTS[self.interpolation]]
        return [(i, weight * slope if order % 2 else weight) for i, weight in zip(cells, weights, strict=True)]

    def _fold(self, c: Expr, n: int) -> tuple[Expr, Value]:
        """The coordinate brought back to the image, and its derivative."""
        if self.border in ("constant", "edge") or n == 1:
            return c, 1
        if self.border == "wrap":
            # Dividing integers keeps whole turns exact, which a GPU's float division does not.
            turns = cast(binary("min", abs(c), 2.0**30), INT32) // (n - 1)
            return c + cast(select(c < 0, turns + 1, select(c > n - 1, -turns, 0)) * n, FLOAT32), 1
        rim = 0.5 if self.border == "symmetric" else 0.0
        period = 2 * (n - 1 + 2 * rim)
        offset = c + rim - period * unary("round", (c + rim) / period)
        return abs(offset) - rim, select(offset < 0, -1.0, 1.0)


def _polynomial(terms: Sequence[float], t: Expr, order: int) -> Expr:
    for _ in range(order):
        terms = [term * (len(terms) - 1 - k) for k, term in enumerate(terms[:-1])]
    value = const(terms[0] if terms else 0, FLOAT32)
    for term in terms[1:]:
        value = t * value + term if term else t * value
    return value


def _interpolate(
    images: Input, image: Expr, point: Index, channel: Expr, fill: Expr, sampler: Sampler, orders: Shape
) -> Expr:
    axes = [sampler.taps(c, n, order) for c, n, order in zip(point, images.shape[1:-1], orders, strict=True)]

    def blend(*cell: Expr) -> Expr:
        if len(cell) == len(axes):
            index = (image, *cell, channel)
            return images.get(index, fill) if sampler.border == "constant" else images[index]
        taps = axes[len(cell)]
        if len(taps) == 1:
            return blend(*cell, taps[0][0])
        return reduce(Expr.__add__, (blend(*cell, i) * weight for i, weight in taps))

    return blend()


def project(t: Sequence[Any], x: Any, y: Any) -> tuple[Any, Any, Any]:
    """Where 8 coefficients send a pixel, as homogeneous (x, y, k). It serves elements and arrays alike."""
    return t[0] * x + t[1] * y + t[2], t[3] * x + t[4] * y + t[5], t[6] * x + t[7] * y + 1


@op
def transform(images: Input, transforms: Input, fill: Input, sampler: Sampler, size: Shape) -> Map:
    def element(image: Expr, row: Expr, column: Expr, channel: Expr) -> Expr:
        coefficients = [transforms.broadcast((image, const(n))) for n in range(8)]
        x, y, k = project(coefficients, cast(column, FLOAT32), cast(row, FLOAT32))
        outside = fill.broadcast((channel,))
        return select(k == 0, outside, _interpolate(images, image, (y / k, x / k), channel, outside, sampler, (0, 0)))

    return Map((images.shape[0], *size, images.shape[-1]), images.dtype, element)


@op
def sample(images: Input, points: Input, fill: Input, owners: Input, sampler: Sampler, orders: Shape) -> Map:
    """Points of (sets, count, axes) give (sets, count, channels). Each set lies in the image that owns it."""

    def element(group: Expr, number: Expr, channel: Expr) -> Expr:
        point = tuple(points[group, number, axis] for axis in range(len(orders)))
        image = source_index(owners[group], images.shape[0], "edge")
        return _interpolate(images, image, point, channel, fill.broadcast((channel,)), sampler, orders)

    return Map((*points.shape[:2], images.shape[-1]), images.dtype, element)


def _tap(points: Input, index: Index, space: Shape, sampler: Sampler, orders: Shape) -> list[tuple[Expr, Expr]]:
    """Along each axis, the index and the weight of the tap that the last of `index` numbers."""
    found = []
    for axis, k in enumerate(indices.unravel(index[-1], [sampler.width] * len(space))):
        (cell, weight), *others = sampler.taps(points[*index[:-1], axis], space[axis], orders[axis])
        for number, (other_cell, other_weight) in enumerate(others, 1):
            cell, weight = select(k == number, other_cell, cell), select(k == number, other_weight, weight)
        found.append((cell, weight))
    return found


@op
def tap_weights(points: Input, space: Shape, sampler: Sampler, orders: Shape) -> Map:
    """The weights that `sample` uses: (sets, count, taps)."""

    def element(*index: Expr) -> Expr:
        return reduce(Expr.__mul__, (weight for _, weight in _tap(points, index, space, sampler, orders)))

    return Map((*points.shape[:2], sampler.width ** len(space)), FLOAT32, element)


@op
def tap_pixels(points: Input, owners: Input, shape: Shape, sampler: Sampler) -> Map:
    """The pixels that `sample` reads, numbered row-major in `shape`, (batch, *space), or -1 for the fill value."""
    batch, *space = shape

    def element(*index: Expr) -> Expr:
        cell = [i for i, _ in _tap(points, index, tuple(space), sampler, (0,) * len(space))]
        held = [source_index(i, n, "edge") for i, n in zip((owners[index[0]], *cell), (batch, *space), strict=True)]
        inside = reduce(Expr.__and__, (i == j for i, j in zip(cell, held[1:], strict=True)))
        return select(inside | (sampler.border != "constant"), indices.ravel(held, shape), -1)

    return Map((*points.shape[:2], sampler.width ** len(space)), INT32, element)
