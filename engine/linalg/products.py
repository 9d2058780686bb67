"""The products and diagonals whose rules in this namespace differ from those of NumPy's main one."""

from typing import Any

from twinshade import functions as xp
from twinshade.core.arrays import Array, ArrayLike
from twinshade.functions.products import cross as cross  # where pickles of the first release look for it
from twinshade.functions.promotion import promote
from twinshade.shared.errors import ShapeError

from .matrices import as_stack


def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Array:
    """A diagonal of each matrix in the last two axes.

    >>> np.asarray(ts.linalg.diagonal([[1, 2], [3, 4]], offset=1)).tolist()
    [2]
    """
    return xp.diagonal(as_stack("diagonal", x), offset, -2, -1)


def trace(x: ArrayLike, /, *, offset: int = 0, dtype: Any = None) -> Array:
    """The sum along a diagonal of each matrix in the last two axes.

    >>> int(ts.linalg.trace([[1, 2], [3, 4]]))
    5
    """
    return xp.trace(as_stack("trace", x), offset, -2, -1, dtype)


def outer(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The outer product of two vectors.

    >>> ts.linalg.outer([1, 2], [1, 2, 3]).shape
    (2, 3)
    """
    a, b = promote("outer", x1, x2)
    if a.ndim != 1 or b.ndim != 1:
        raise ShapeError(f"outer: shapes {a.shape} and {b.shape} are not both vectors; ts.outer flattens its operands")
    return xp.outer(a, b)
