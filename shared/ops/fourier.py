"""The step of a fast Fourier transform that is not a matrix product."""

from twinshade.shared.definitions.forms import Input, Map, Uniform
from twinshade.shared.definitions.op import op
from twinshade.shared.dtypes import INT32, UINT32
from twinshade.shared.expressions.expr import Expr
from twinshade.shared.expressions.simplify import binary, cast
from twinshade.shared.ops.planes import Number, number


@op
def twiddle(x: Input, roots: Input, done: Uniform, conjugate: bool) -> Map:
    """`x[batch, row, plane, k]` times the root of unity to the power `k * (row - row % done)`.

    `roots[plane, 0, e]` is the root to the power `e`, and `roots[plane, 1, e]` to `e` times the table's length.
    """
    length = roots.shape[-1]

    def element(batch: Expr, row: Expr, plane: Expr, k: Expr) -> Expr:
        power = cast(binary("div", cast(row, UINT32), done) * done, INT32) * k
        root = number(roots, 0, power & (length - 1)) * number(roots, 1, power >> (length.bit_length() - 1))
        value = Number((x[batch, row, 0, k], x[batch, row, 1, k]))
        return (value * (root.conjugate if conjugate else root)).plane(plane)

    return Map(x.shape, x.dtype, element)
