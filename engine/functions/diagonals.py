"""Diagonals and triangles of matrices."""

from typing import Any

import numpy as np

from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.gradients import gradient
from twinshade.core.ops import apply
from twinshade.functions import creation, logic, rearranging, statistics
from twinshade.functions.creation import dtype_or_default
from twinshade.functions.promotion import cast
from twinshade.functions.scattering import as_values, check_assignable
from twinshade.functions.shaping import moveaxis, ravel
from twinshade.runtime.placement import Device, placed
from twinshade.shared import shapes
from twinshade.shared.errors import ShapeError
from twinshade.shared.ops import creation as ops
from twinshade.shared.ops import views

__all__ = [
    "diag",
    "diag_indices",
    "diagonal",
    "eye",
    "fill_diagonal",
    "identity",
    "trace",
    "tri",
    "tril",
    "tril_indices",
    "triu",
    "triu_indices",
]


def _diagonal_number(op: str, k: int, rows: int, columns: int) -> int:
    """The number of a diagonal. All those outside the matrix mean the same, and may not fit 32 bits."""
    return min(max(shapes.integer(op, "k", k), -rows), columns)


def eye(
    n_rows: int, n_cols: int | None = None, /, k: int = 0, dtype: Any = None, *, device: Device | None = None
) -> Array:
    """A matrix with ones on the diagonal `k`, counted upwards from the main one, and zeros elsewhere.

    >>> ts.eye(2, 3, k=1)
    Array([[0., 1., 0.],
           [0., 0., 1.]], dtype=float32)
    """
    rows, columns = shapes.as_shape("eye", (n_rows, n_rows if n_cols is None else n_cols))
    k, dtype = _diagonal_number("eye", k, rows, columns), dtype_or_default("eye", dtype)
    with placed(device):
        return cast(apply(ops.eye, rows, columns, k), dtype)


def identity(n: int, dtype: Any = None) -> Array:
    """The identity matrix.

    >>> ts.identity(2)
    Array([[1., 0.],
           [0., 1.]], dtype=float32)
    """
    return eye(n, dtype=dtype)


def _triangle(op: str, x: ArrayLike, k: int, upper: bool) -> Array:
    x = as_array(x, op)
    if x.ndim == 0:
        raise ShapeError(f"{op}: an array of shape () has no diagonal; give a matrix or a stack of them")
    if x.ndim == 1:
        x = apply(views.broadcast_to, x, x.shape * 2)
    return apply(ops.triangle, x, _diagonal_number(op, k, *x.shape[-2:]), upper)


@gradient(ops.triangle)
def _triangle_gradient(g: Array, y: Array, x: Array, k: int, upper: bool) -> Array:
    return apply(ops.triangle, g, k, upper)


def tril(x: ArrayLike, /, k: int = 0) -> Array:
    """Each matrix with zeros above the diagonal `k`.

    >>> ts.tril([[1, 2], [3, 4]])
    Array([[1, 0],
           [3, 4]], dtype=int32)
    """
    return _triangle("tril", x, k, upper=False)


def triu(x: ArrayLike, /, k: int = 0) -> Array:
    """Each matrix with zeros below the diagonal `k`.

    >>> ts.triu([[1, 2], [3, 4]])
    Array([[1, 2],
           [0, 4]], dtype=int32)
    """
    return _triangle("triu", x, k, upper=True)


def tri(n_rows: int, n_cols: int | None = None, /, k: int = 0, dtype: Any = None) -> Array:
    """A matrix with ones on and below the diagonal `k`, and zeros above it.

    >>> ts.tri(2)
    Array([[1., 0.],
           [1., 1.]], dtype=float32)
    """
    return tril(creation.ones((n_rows, n_rows if n_cols is None else n_cols), dtype), k)


def diagonal(x: ArrayLike, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """A diagonal of two axes, as a last axis in their place.

    >>> np.asarray(ts.diagonal([[1, 2], [3, 4]]))
    array([1, 4], dtype=int32)
    """
    x = as_array(x, "diagonal")
    matrices = moveaxis(x, shapes.normal_axes("diagonal", (axis1, axis2), x.ndim), (-2, -1))
    return apply(views.diagonal, matrices, shapes.integer("diagonal", "offset", offset))


def diag(x: ArrayLike, /, k: int = 0) -> Array:
    """The `k`th diagonal of a matrix, or the square matrix that has a vector there.

    >>> np.asarray(ts.diag([1, 2])).tolist()
    [[1, 0], [0, 2]]
    """
    x, k = as_array(x, "diag"), shapes.integer("diag", "k", k)
    if x.ndim not in (1, 2):
        raise ShapeError(f"diag: needs a vector or a matrix, not shape {x.shape}; use diagonal for more axes")
    return diagonal(x, k) if x.ndim == 2 else apply(views.diagonal_matrix, x, k, x.size + abs(k), x.size + abs(k))


gradient(views.diagonal)(lambda g, y, x, offset: apply(views.diagonal_matrix, g, offset, *x.shape[-2:]))
gradient(views.diagonal_matrix)(lambda g, y, x, offset, rows, columns: apply(views.diagonal, g, offset))


def trace(a: ArrayLike, /, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Array:
    """The sum along a diagonal of the matrices in two axes.

    >>> int(ts.trace([[1, 2], [3, 4]]))
    5
    """
    return statistics.sum(diagonal(as_array(a, "trace"), offset, axis1, axis2), axis=-1, dtype=dtype)


def fill_diagonal(x: Array, values: ArrayLike, /) -> None:
    """Assign values to the main diagonal of a matrix, repeating them if they are too few. There is no `wrap`.

    >>> x = ts.ones((2, 2), dtype=int)
    >>> ts.fill_diagonal(x, 0)
    >>> x.tolist()
    [[0, 1], [1, 0]]
    """
    op = "fill_diagonal"
    check_assignable(op, x)
    if x.ndim != 2:
        raise ShapeError(f"{op}: needs a matrix, not shape {x.shape}; assign to x[ts.diag_indices(n, ndim)]")
    rows, columns = x.shape
    given, length = ravel(as_values(op, values, x)), min(rows, columns)
    if not given.size:
        return
    line = rearranging.tile(given, shapes.ceil_div(length, given.size))[:length]
    x[...] = logic.where(eye(rows, columns, dtype=bool), apply(views.diagonal_matrix, line, 0, rows, columns), x)


def diag_indices(n: int, ndim: int = 2) -> tuple[Array, ...]:
    """The key that selects the main diagonal of an array with `ndim` axes of size `n`.

    >>> [i.tolist() for i in ts.diag_indices(2)]
    [[0, 1], [0, 1]]
    """
    op = "diag_indices"
    line = creation.arange(shapes.integer(op, "n", n, least=0))
    return tuple(line.copy() for _ in range(shapes.integer(op, "ndim", ndim, least=0)))


def _triangle_indices(op: str, n: int, k: int, m: int | None, upper: bool) -> tuple[Array, Array]:
    """They follow from the shape, so the host finds them, and a traced function may ask."""
    rows, columns = shapes.as_shape(op, (n, n if m is None else m))
    i, j = (np.triu_indices if upper else np.tril_indices)(rows, _diagonal_number(op, k, rows, columns), columns)
    return as_array(i, op), as_array(j, op)


def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, Array]:
    """The rows and the columns of the places that `tril` keeps in a matrix of `n` by `m`.

    >>> [i.tolist() for i in ts.tril_indices(2)]
    [[0, 1, 1], [0, 0, 1]]
    """
    return _triangle_indices("tril_indices", n, k, m, upper=False)


def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, Array]:
    """The rows and the columns of the places that `triu` keeps in a matrix of `n` by `m`.

    >>> [i.tolist() for i in ts.triu_indices(3, 1)]
    [[0, 0, 1], [1, 2, 2]]
    """
    return _triangle_indices("triu_indices", n, k, m, upper=True)
