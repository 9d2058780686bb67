"""Polynomials, as vectors of coefficients with the highest power first."""

from math import prod

from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.functions import creation, joining, logic, padding, scans, statistics
from twinshade.functions.promotion import beside, promote
from twinshade.functions.samples import separation
from twinshade.functions.shaping import stretch
from twinshade.shared import shapes
from twinshade.shared.dtypes import is_wide
from twinshade.shared.errors import ShapeError

__all__ = ["polyfit", "polyval", "vander"]


_CUTOFF, _WIDE_CUTOFF = 1e-6, 2e-15  # singular values below this share of the greatest are rounding


def polyval(p: ArrayLike, x: ArrayLike) -> Array:
    """The polynomial with the coefficients `p`, at `x`.

    >>> ts.polyval([1, 0, -1], [2, 3]).tolist()
    [3, 8]
    """
    p, x = promote("polyval", p, as_array(x, "polyval") if type(x) is int else x)  # an integer x widens narrow ones
    if not p.ndim:
        raise ShapeError("polyval: p is one number; give a vector of coefficients")
    value = creation.zeros_like(x)
    for coefficient in p:
        value = value * x + coefficient
    return value


def vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> Array:
    """The matrix whose `N` columns are powers of a vector, falling to the power 0 unless `increasing`.

    >>> ts.vander([2, 3], 3).tolist()
    [[4, 2, 1], [9, 3, 1]]
    """
    x = as_array(x, "vander")
    if x.ndim != 1:
        raise ShapeError(f"vander: needs a vector, not shape {x.shape}; use ravel")
    count = x.size if N is None else shapes.integer("vander", "N", N, least=0)
    powers = scans.cumprod(logic.where(creation.arange(count) == 0, 1, x[:, None]), axis=1)
    return powers if increasing else powers[:, ::-1]


def polyfit(x: ArrayLike, y: ArrayLike, deg: int, *, w: ArrayLike = None) -> Array:
    """The coefficients of the polynomial nearest to the points, by least squares, for each column of `y`.

    `w` multiplies each point's error. Unlike NumPy's, it needs more than `deg` points, and has no `full` or `cov`.

    >>> ts.polyfit([0, 1, 2], [1, 3, 5], 1).round(3).tolist()
    [2.0, 1.0]
    """
    from twinshade.linalg import lstsq  # which builds on these functions

    op = "polyfit"
    x, y = beside(op, x, y), beside(op, y, x)
    count = shapes.integer(op, "deg", deg, least=0) + 1
    if x.ndim != 1 or y.ndim > 2 or y.shape[:1] != x.shape or x.size < count:
        raise ShapeError(f"{op}: x and y have shapes {x.shape} and {y.shape}; give at least {count} points, a row each")
    # In float32 the powers of x far from 0, such as years, are too alike to tell apart. So x is brought to [-1, 1].
    first, x, y, w = promote(op, x[0], separation(op, x, x[0]), y, 1 if w is None else w, inexact=True)
    middle = statistics.mean(x)
    centre, reach = first + middle, statistics.max(abs(x - middle))
    reach = logic.where(reach == 0, 1, reach)
    weights, columns = stretch(op, w, x.shape)[:, None], y.reshape(x.size, prod(y.shape[1:]))
    cutoff = _WIDE_CUTOFF if is_wide(x.dtype) else _CUTOFF
    fitted = lstsq(vander((x - middle) / reach, count) * weights, columns * weights, cutoff)[0]
    p = fitted[:1]
    for coefficient in fitted[1:]:  # Horner's rule, on polynomials in x
        p = joining.concat([p / reach, coefficient[None]]) - padding.pad(p * (centre / reach), {0: (1, 0)})
    return p.reshape(count, *y.shape[1:])
