"""The products and diagonals whose rules in this namespace differ from those of NumPy's main one."""

from typing import Any

import twinshade as ts
from twinshade.core.arrays import Array, ArrayLike
from twinshade.functions.promotion import promote
from twinshade.shared import shapes
from twinshade.shared.errors import ShapeError

from .matrices import as_stack


def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Array:
    """A diagonal of each matrix in the last two axes.

    >>> np.asarray(ts.linalg.diagonal([[1, 2], [3, 4]], offset=1)).tolist()
    [2]
    """
    return ts.diagonal(as_stack("diagonal", x), offset, -2, -1)


def trace(x: ArrayLike, /, *, offset: int = 0, dtype: Any = None) -> Array:
    """The sum along a diagonal of each matrix in the last two axes.

    >>> int(ts.linalg.trace([[1, 2], [3, 4]]))
    5
    """
    return ts.trace(as_stack("trace", x), offset, -2, -1, dtype)


def outer(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The outer product of two vectors.

    >>> ts.linalg.outer([1, 2], [1, 2, 3]).shape
    (2, 3)
    """
    a, b = promote("outer", x1, x2)
    if a.ndim != 1 or b.ndim != 1:
        raise ShapeError(f"outer: shapes {a.shape} and {b.shape} are not both vectors; ts.outer flattens its operands")
    return ts.outer(a, b)


def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """Cross products of the vectors of three elements along `axis`. The other axes broadcast.

    >>> np.asarray(ts.linalg.cross([1, 0, 0], [0, 1, 0])).tolist()
    [0, 0, 1]
    """
    a, b = (ts.moveaxis(x, shapes.normal_axis("cross", axis, x.ndim), -1) for x in promote("cross", x1, x2))
    if (a.shape[-1], b.shape[-1]) != (3, 3):
        raise ShapeError(f"cross: the vectors have {a.shape[-1]} and {b.shape[-1]} elements; both need 3")
    shapes.broadcast("cross", a.shape, b.shape)
    parts = [a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return ts.stack(parts, axis=axis)
