"""Products of two arrays. Each names the axes of its operands, and `contract` does the rest."""

from functools import partial

from twinshade.arrays import Array, ArrayLike
from twinshade.functions.promotion import cast, promote
from twinshade.gradients import gradient
from twinshade.ops import apply
from twinshade.shared import shapes
from twinshade.shared.dtypes import BOOL, COMPLEX64, INT32
from twinshade.shared.errors import ShapeError
from twinshade.shared.op import Op
from twinshade.shared.ops import products as ops
from twinshade.shared.ops.products import Labels
from twinshade.shared.shapes import Shape

__all__ = ["matmul"]


def contract(op: Op, a: Array, b: Array, left: Labels, right: Labels, result: Labels, shape: Shape) -> Array:
    """The sum of products over the labels that `result` lacks, for two arrays of any one dtype."""

    def product(x: Array, y: Array) -> Array:
        return apply(op, x, y, left, right, result, shape)

    if a.dtype is BOOL:
        return cast(product(cast(a, INT32), cast(b, INT32)), BOOL)
    if a.dtype is COMPLEX64:
        (p, q), (r, s) = map(Array, a._planes), map(Array, b._planes)
        real, imag = product(p, r) - product(q, s), product(p, s) + product(q, r)
        return Array(real._node, imag._node)
    return product(a, b)


def _contract_gradient(
    op: Op, position: int, g: Array, y: Array, a: Array, b: Array, left: Labels, right: Labels, result: Labels, _: Shape
) -> Array:
    x, own, other, others = (b, right, a, left) if position else (a, left, b, right)
    # An axis that was broadcast gets a label of its own, so that the same contraction sums over it.
    unused = max((*left, *right, *result), default=0) + 1
    wanted = tuple(unused + axis if n == 1 else own[axis] for axis, n in enumerate(x.shape))
    if position:
        return apply(op, other, cast(g, x.dtype), others, result, wanted, x.shape)
    return apply(op, cast(g, x.dtype), other, result, others, wanted, x.shape)


gradient(ops.matmul, None)(partial(_contract_gradient, ops.matmul))
gradient(ops.einsum, None)(partial(_contract_gradient, ops.einsum))


def matmul(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The matrix product over the last two axes. The other axes broadcast, and a vector is one row or one column.

    >>> np.asarray(ts.matmul([[1, 2], [3, 4]], [1, 1])).tolist()
    [3, 7]
    """
    a, b = promote("matmul", x1, x2)
    if not (a.ndim and b.ndim):
        raise ShapeError(f"matmul: an operand has no axis, {a.shape} @ {b.shape}; use * to scale by a number")
    if a.shape[-1] != b.shape[-2:][0]:
        raise ShapeError(
            f"matmul: inner sizes differ, {a.shape} @ {b.shape}; "
            f"the second operand needs {a.shape[-1]} {'rows' if b.ndim > 1 else 'elements'}"
        )
    batch = shapes.broadcast("matmul", a.shape[:-2], b.shape[:-2])
    # The batch axes are labelled ..., -2, -1, and the row, the inner axis and the column 0, 1 and 2.
    row, column = (0,) * (a.ndim > 1), (2,) * (b.ndim > 1)
    left, right = (*range(2 - a.ndim, 0), *row, 1), (*range(2 - b.ndim, 0), 1, *column)
    shape = (*batch, *a.shape[-2:-1], *b.shape[1:][-1:])
    return contract(ops.matmul, a, b, left, right, (*range(-len(batch), 0), *row, *column), shape)
