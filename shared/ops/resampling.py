"""Resizing: along each axis, a product with a banded matrix.

Row i of the matrix is `weights[i]`, placed from column `starts[i]` on. Every method and pixel convention
is only another matrix, and the gradient is the transposed one.
"""

from collections.abc import Hashable

from twinshade.shared.definitions.forms import Input, Reduce
from twinshade.shared.definitions.op import op
from twinshade.shared.expressions.expr import Expr, Index
from twinshade.shared.expressions.simplify import select
from twinshade.shared.shapes import Shape

MAX_AXES = 3  # each takes two of an op's seven inputs


@op
def resample(x: Input, axes: Shape, origin: Hashable, *tables: Input) -> Reduce:
    """`tables` holds starts and weights for each axis in turn. `origin` tells the gradient what made them."""
    starts, weights = tables[::2], tables[1::2]

    def term(index: Index, taps: Index) -> Expr:
        source = list(index)
        for axis, start, k in zip(axes, starts, taps, strict=True):
            source[axis] = start[index[axis]] + k
        value = x[source]
        for axis, band, k in zip(axes, weights, taps, strict=True):
            weight = band[index[axis], k]
            value = select(weight == 0, 0, value * weight)  # so that a NaN beside the band stays out
        return value

    sizes = {axis: start.size for axis, start in zip(axes, starts, strict=True)}
    shape = [sizes.get(axis, n) for axis, n in enumerate(x.shape)]
    return Reduce(shape, x.dtype, [band.shape[1] for band in weights], term)
