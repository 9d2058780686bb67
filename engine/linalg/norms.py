"""Norms of vectors and of matrices."""

from math import inf
from typing import Any

from twinshade import functions as xp
from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.options import numbers
from twinshade.functions.promotion import cast, promote
from twinshade.functions.statistics import length, widened
from twinshade.shared import shapes
from twinshade.shared.errors import ArgumentError, ShapeError
from twinshade.shared.shapes import Axes, Shape
from twinshade.transforms.autodiff import stop_gradient

from .elimination import inv
from .matrices import as_matrices, as_stack, largest
from .spectral import svdvals


def _vector_norm(name: str, x: Array, order: Any, axes: Shape) -> Array:
    """The norm over axes, which are kept."""
    (x,), order = promote(name, x, inexact=True), numbers(name, "a vector's ord", order)
    if order == 2:  # not through `abs`, whose corner would hide the curvature at an element of 0
        return cast(length(x, axes, keepdims=True), x.real.dtype)
    sizes = xp.abs(x)
    if order == inf:
        return largest(sizes, axes)
    if order == -inf:
        return xp.min(sizes, axis=axes, keepdims=True)
    if order in (0, 1):
        return xp.sum(sizes if order else sizes != 0, axis=axes, keepdims=True, dtype=sizes.dtype)
    return cast(_power_norm(widened(sizes), order, axes), sizes.dtype)


def _power_norm(sizes: Array, order: float, axes: Shape) -> Array:
    """In units of the size that counts most, so that the greatest power is 1 however high the order."""
    extreme = xp.max if order > 0 else xp.min
    unit = extreme(stop_gradient(sizes), axis=axes, keepdims=True) if sizes.size else 1.0
    is_usual = xp.isfinite(unit) & (unit > 0)  # a unit of 0, infinity or NaN is itself the norm
    is_zero = sizes == 0  # where a power's gradient may not be finite
    ratios = xp.where(is_usual & ~is_zero, sizes, 1.0) / xp.where(is_usual & ~is_zero, unit, 1.0)
    total = xp.sum(xp.where(is_zero & is_usual, 0.0, ratios**order), axis=axes, keepdims=True)
    return xp.where(is_usual, total ** (1 / order) * xp.where(is_usual, unit, 1.0), unit)


def _matrix_order(name: str, order: Any) -> Any:
    return order if isinstance(order, str) else numbers(name, "ord", order)


def _matrix_norm(name: str, x: Array, order: Any) -> Array:
    """The norm over the last two axes, which are kept."""
    rows, columns, order = (x.ndim - 2,), (x.ndim - 1,), _matrix_order(name, order)
    if order == "fro":
        return _vector_norm(name, x, 2, rows + columns)
    if order in (1, -1, inf, -inf):
        summed, compared = (rows, columns) if abs(order) == 1 else (columns, rows)
        return _vector_norm(name, _vector_norm(name, x, 1, summed), order * inf, compared)
    if order in (2, -2, "nuc"):
        return _vector_norm(name, svdvals(x)[..., None], 1 if order == "nuc" else order * inf, rows)
    raise ArgumentError(f"{name}: unknown ord {order!r} for matrices; use 'fro', 'nuc', ±1, ±2 or ±ts.inf")


def vector_norm(x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2) -> Array:
    """The norm of the vectors along axes, by default all. It overflows only if the result does.

    >>> float(ts.linalg.vector_norm([3, 4]))
    5.0
    """
    x = as_array(x, "vector_norm")
    axes = shapes.normal_axes("vector_norm", axis, x.ndim)
    kept = _vector_norm("vector_norm", x, ord, axes)
    return kept if keepdims else xp.squeeze(kept, axis=axes)


def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: float | str = "fro") -> Array:
    """The norm of each matrix: "fro", "nuc", or the greatest (least, if negative) stretch in the norm 1, 2 or inf.

    >>> float(ts.linalg.matrix_norm([[1, -2], [3, 4]], ord=1))
    6.0
    """
    kept = _matrix_norm("matrix_norm", as_stack("matrix_norm", x), ord)
    return kept if keepdims else kept[..., 0, 0]


def norm(x: ArrayLike, /, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False) -> Array:
    """`vector_norm` over one axis, or `matrix_norm` over two. By default it is the length of all the elements.

    >>> np.asarray(ts.linalg.norm([[3, 4], [0, 2]], axis=1)).tolist()
    [5.0, 2.0]
    """
    x = as_array(x, "norm")
    axes = shapes.normal_axes("norm", axis, x.ndim)
    if len(axes) not in (1, 2) and (ord is not None or axis is not None):
        raise ShapeError(f"norm: axes {axes} of shape {x.shape} are neither a vector nor a matrix; use vector_norm")
    if ord is None or len(axes) == 1:
        kept = _vector_norm("norm", x, 2 if ord is None else ord, axes)
    else:
        kept = xp.moveaxis(_matrix_norm("norm", xp.moveaxis(x, axes, (-2, -1)), ord), (-2, -1), axes)
    return kept if keepdims else xp.squeeze(kept, axis=axes)


def cond(x: ArrayLike, /, p: float | str | None = None) -> Array:
    """The condition number of each matrix in the norm `p`, by default 2. It is infinite for a singular one.

    >>> float(ts.linalg.cond([[4, 0], [0, 2]]))
    2.0
    """
    p = _matrix_order("cond", 2 if p is None else p)
    by_values = p in (2, -2)
    a = as_matrices("cond", x, square=not by_values)
    if 0 in a.shape[-2:]:
        raise ShapeError(f"cond: shape {a.shape} has no condition number; give matrices with elements")
    if by_values:
        values = svdvals(a)
        ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    else:
        ratio = (_matrix_norm("cond", a, p) * _matrix_norm("cond", inv(a), p))[..., 0, 0]
    return xp.where(xp.isnan(ratio) & ~xp.any(xp.isnan(a), axis=(-2, -1)), inf, ratio)
