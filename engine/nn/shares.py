"""The exponentials that softmax and attention scale into shares."""

import sys

from twinshade import functions as xp
from twinshade.core.arrays import Array
from twinshade.core.gradients import gradient
from twinshade.core.ops import apply
from twinshade.shared.definitions.composites import LOWEST, exp_below
from twinshade.shared.definitions.forms import Input, Reduce
from twinshade.shared.definitions.op import op
from twinshade.shared.dtypes import is_wide
from twinshade.shared.expressions.simplify import binary
from twinshade.shared.ops.elementwise import pointwise
from twinshade.shared.ops.reductions import over_axes
from twinshade.shared.shapes import Shape
from twinshade.transforms.autodiff import stop_gradient


@op
def peak(x: Input, axes: Shape) -> Reduce:
    """The greatest score, or the lowest finite float. It may drop a NaN, which reaches the total anyway."""
    lowest = -sys.float_info.max if is_wide(x.dtype) else LOWEST
    return over_axes(x, axes, x.dtype, lambda element, _: element, lowest, lambda a, b: binary("max", a, b))


_exp_below = pointwise("exp_below", exp_below)


@gradient(_exp_below)
def _exp_below_gradient(g: Array, y: Array, x: Array, top: Array) -> Array:
    return g * y


def exponentials(x: Array, axes: Shape) -> tuple[Array, Array]:
    """`exp(x - top)` of scores in 32 bits or more, and the `top` along `axes` that keeps them from overflowing."""
    if not x.size:
        return x, x
    kept = tuple(1 if axis in axes else n for axis, n in enumerate(x.shape))
    top = xp.reshape(apply(peak, stop_gradient(x), tuple(sorted(axes))), kept) if axes else stop_gradient(x)
    return apply(_exp_below, x, top), top
