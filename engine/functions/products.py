"""Products of two arrays. Each names the axes of its operands, and `contract` does the rest."""

from collections.abc import Sequence
from functools import partial

from twinshade.core.arrays import Array, ArrayLike
from twinshade.core.gradients import gradient
from twinshade.core.ops import apply
from twinshade.functions import complexes, joining, shaping
from twinshade.functions.promotion import cast, promote
from twinshade.shared import shapes
from twinshade.shared.definitions.op import Op
from twinshade.shared.dtypes import BOOL, INT32
from twinshade.shared.errors import ArgumentError, ShapeError
from twinshade.shared.ops import products as ops
from twinshade.shared.ops.products import Labels
from twinshade.shared.shapes import Shape

__all__ = ["cross", "dot", "inner", "kron", "matmul", "outer", "tensordot", "vdot", "vecdot"]


def contract(op: Op, a: Array, b: Array, left: Labels, right: Labels, result: Labels, shape: Shape) -> Array:
    """The sum of products over the labels that `result` lacks, for two arrays of any one dtype."""

    def product(x: Array, y: Array) -> Array:
        return apply(op, x, y, left, right, result, shape)

    if a.dtype is BOOL:
        return cast(product(cast(a, INT32), cast(b, INT32)), BOOL)
    if a.dtype.kind == "c":
        (p, q), (r, s) = ((complexes.real(x), complexes.imag(x)) for x in (a, b))
        return complexes.complex(product(p, r) - product(q, s), product(p, s) + product(q, r))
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


def _sum_over(name: str, a: Array, b: Array, first: Sequence[int], second: Sequence[int]) -> Array:
    """Pair the axes `first` of `a` with `second` of `b`. The result has the other axes of `a`, then of `b`."""
    first, second = shapes.normal_axes(name, first, a.ndim), shapes.normal_axes(name, second, b.ndim)
    if [a.shape[axis] for axis in first] != [b.shape[axis] for axis in second]:
        raise ShapeError(
            f"{name}: axes {first} of shape {a.shape} are summed against axes {second} of shape {b.shape}, "
            "so their sizes must be equal"
        )
    left = tuple(range(a.ndim))
    right = tuple(first[second.index(axis)] if axis in second else a.ndim + axis for axis in range(b.ndim))
    sizes = {label: n for label, n in zip(left + right, a.shape + b.shape, strict=True) if label not in first}
    return contract(ops.matmul, a, b, left, right, tuple(sizes), tuple(sizes.values()))


def tensordot(x1: ArrayLike, x2: ArrayLike, /, axes: int | Sequence[int | Sequence[int]] = 2) -> Array:
    """The sum of products over the last `axes` axes of `x1` and the first of `x2`, or over two lists of axes.

    >>> ts.tensordot(np.ones((2, 3, 4)), np.ones((4, 3, 5)), axes=([1, 2], [1, 0])).shape
    (2, 5)
    """
    a, b = promote("tensordot", x1, x2)
    if not isinstance(axes, Sequence):
        count = shapes.integer("tensordot", "axes", axes, least=0)
        return _sum_over("tensordot", a, b, range(-count, 0), range(count))
    if len(axes) != 2:
        raise ArgumentError(f"tensordot: axes must be a count or a pair of lists, one for each operand, not {axes}")
    first, second = (shapes.integers("tensordot", "axes", side) for side in axes)
    return _sum_over("tensordot", a, b, first, second)


def dot(a: ArrayLike, b: ArrayLike, /) -> Array:
    """The sum of products over the last axis of `a` and the second last, or only, axis of `b`.

    >>> int(ts.dot([1, 2], [3, 4]))
    11
    """
    a, b = promote("dot", a, b)
    return _sum_over("dot", a, b, [-1], [max(b.ndim - 2, 0)]) if a.ndim and b.ndim else a * b


def inner(a: ArrayLike, b: ArrayLike, /) -> Array:
    """The sum of products over the last axis of both arrays.

    >>> ts.inner(np.ones((2, 3)), np.ones((4, 3))).shape
    (2, 4)
    """
    a, b = promote("inner", a, b)
    return _sum_over("inner", a, b, [-1], [-1]) if a.ndim and b.ndim else a * b


def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """Dot products of the vectors along `axis`, the first conjugated. The other axes broadcast.

    >>> np.asarray(ts.vecdot([[1, 2], [3, 4]], [1, 10])).tolist()
    [21, 43]
    """
    a, b = (shaping.moveaxis(x, shapes.normal_axis("vecdot", axis, x.ndim), -1) for x in promote("vecdot", x1, x2))
    if a.shape[-1] != b.shape[-1]:
        raise ShapeError(f"vecdot: the vectors have {a.shape[-1]} and {b.shape[-1]} elements; they must be as long")
    shape = shapes.broadcast("vecdot", a.shape[:-1], b.shape[:-1])
    left, right = tuple(range(1 - a.ndim, 1)), tuple(range(1 - b.ndim, 1))
    return contract(ops.matmul, complexes.conj(a), b, left, right, tuple(range(-len(shape), 0)), shape)


def vdot(a: ArrayLike, b: ArrayLike, /) -> Array:
    """The dot product of two flattened arrays, the first conjugated.

    >>> int(ts.vdot([[1, 2], [3, 4]], [1, 1, 1, 1]))
    10
    """
    a, b = (shaping.reshape(x, (-1,)) for x in promote("vdot", a, b))
    return _sum_over("vdot", complexes.conj(a), b, [0], [0])


def outer(a: ArrayLike, b: ArrayLike, /) -> Array:
    """The matrix of products of each element of `a` with each of `b`.

    >>> np.asarray(ts.outer([1, 2], [1, 10])).tolist()
    [[1, 10], [2, 20]]
    """
    a, b = promote("outer", a, b)
    return shaping.reshape(a, (a.size, 1)) * shaping.reshape(b, (1, b.size))


def kron(a: ArrayLike, b: ArrayLike, /) -> Array:
    """The Kronecker product: a copy of `b` scaled by each element of `a`.

    >>> np.asarray(ts.kron([1, 10], [1, 2, 3])).tolist()
    [1, 2, 3, 10, 20, 30]
    """
    a, b = promote("kron", a, b)
    rank = max(a.ndim, b.ndim)
    blocks, block = ((1,) * (rank - x.ndim) + x.shape for x in (a, b))
    scales = shaping.reshape(a, [size for n in blocks for size in (n, 1)])
    copies = shaping.reshape(b, [size for n in block for size in (1, n)])
    return shaping.reshape(scales * copies, [m * n for m, n in zip(blocks, block, strict=True)])


def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """Cross products of the vectors of three elements along `axis`. The other axes broadcast.

    >>> np.asarray(ts.cross([1, 0, 0], [0, 1, 0])).tolist()
    [0, 0, 1]
    """
    a, b = (shaping.moveaxis(x, shapes.normal_axis("cross", axis, x.ndim), -1) for x in promote("cross", x1, x2))
    if (a.shape[-1], b.shape[-1]) != (3, 3):
        raise ShapeError(f"cross: the vectors have {a.shape[-1]} and {b.shape[-1]} elements; both need 3")
    shapes.broadcast("cross", a.shape, b.shape)
    parts = [a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return joining.stack(parts, axis=axis)
