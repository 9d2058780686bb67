"""NumPy's statistics beyond the Array API, composed from reductions, sorting and products."""

import math
from typing import Any

import numpy as np

from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.host import to_host, to_numpy
from twinshade.functions import (
    arithmetic,
    bounding,
    comparisons,
    complexes,
    creation,
    diagonals,
    inspection,
    joining,
    logic,
    shaping,
    statistics,
)
from twinshade.functions.promotion import cast, promote
from twinshade.functions.selection import ranked
from twinshade.functions.statistics import averaged, gathered, sorted_axes, widened
from twinshade.shared import shapes
from twinshade.shared.dtypes import FLOAT32, floating
from twinshade.shared.errors import ArgumentError, ShapeError
from twinshade.shared.shapes import Axes

__all__ = ["average", "corrcoef", "cov", "median", "percentile", "ptp", "quantile"]


def ptp(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The greatest value less the least, over axes.

    >>> ts.ptp([3, 9, 4])
    Array(6, dtype=int32)
    """
    x = as_array(x, "ptp")
    return statistics.max(x, axis, keepdims=keepdims) - statistics.min(x, axis, keepdims=keepdims)


def average(x: ArrayLike, /, axis: Axes = None, weights: ArrayLike = None, *, keepdims: bool = False) -> Array:
    """The weighted mean. `weights` has the shape of `x`, or the sizes of `axis`. If they sum to 0, nothing is raised.

    >>> ts.average([1, 5], weights=[3, 1])
    Array(2., dtype=float32)
    """
    if weights is None:
        return statistics.mean(x, axis, keepdims=keepdims)
    x, weights = promote("average", x, weights, inexact=True)
    if weights.shape != x.shape:
        axes = shapes.normal_axes("average", axis, x.ndim)
        if weights.shape != (wanted := tuple(x.shape[n] for n in axes)):
            raise ShapeError(f"average: weights of shape {weights.shape} fit neither {x.shape} nor its axes' {wanted}")
        weights = shaping.moveaxis(weights.reshape(wanted + (1,) * (x.ndim - len(axes))), tuple(range(len(axes))), axes)
    total = statistics.sum(widened(x) * weights, axis, keepdims=keepdims)
    return cast(total / statistics.sum(widened(weights), axis, keepdims=keepdims), x.dtype)


def _quantiles(op: str, x: ArrayLike, q: Any, whole: int, axis: Axes, keepdims: bool) -> Array:
    """`q` counts in parts of `whole`. Its positions are found on the host, in float64."""
    x, shape = as_array(x, op), to_host(q, FLOAT32, op).shape
    shares = np.asarray(to_numpy(q, op), np.float64).ravel() / whole
    if not ((shares >= 0) & (shares <= 1)).all():
        raise ArgumentError(f"{op}: q must lie between 0 and {whole}, not {q!r}")
    axes = sorted_axes(op, x, axis)
    rows = cast(gathered(x, axes), floating(x.dtype))
    if not len(rows):
        rows = creation.full((1, *rows.shape[1:]), math.nan, rows.dtype)
    positions = shares * (len(rows) - 1)
    ends = ranked(rows, np.concatenate([np.floor(positions), np.ceil(positions)]))
    below, above = ends[: len(shares)], ends[len(shares) :]
    weight = as_array(positions % 1, op, rows.dtype).reshape(len(shares), *(1,) * (rows.ndim - 1))
    tied = below + logic.where(comparisons.isinf(below), 0, above - below) * weight  # exact, with a slope in both
    values = logic.where(below == above, tied, below * (1 - weight) + above * weight)
    values = cast(logic.where(statistics.any(comparisons.isnan(rows), 0), math.nan, values), averaged(op, x, None))
    kept = [1 if n in axes else size for n, size in enumerate(x.shape)] if keepdims else rows.shape[1:]
    return values.reshape((*shape, *kept))


def quantile(x: ArrayLike, /, q: Any, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The values below which the shares `q` of the data lie, by NumPy's default, linear, method.

    >>> ts.quantile([4, 1, 3, 2], [0, 0.5])
    Array([1. , 2.5], dtype=float32)
    """
    return _quantiles("quantile", x, q, 1, axis, keepdims)


def percentile(x: ArrayLike, /, q: Any, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """As `quantile`, with `q` from 0 to 100.

    >>> ts.percentile([4, 1, 3, 2], 25)
    Array(1.75, dtype=float32)
    """
    return _quantiles("percentile", x, q, 100, axis, keepdims)


def median(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The middle value over axes, or the mean of the middle two.

    >>> ts.median([4, 1, 3, 2])
    Array(2.5, dtype=float32)
    """
    return _quantiles("median", x, 0.5, 1, axis, keepdims)


def _variables(op: str, x: ArrayLike, rowvar: bool) -> Array:
    """A matrix with a row for each variable."""
    x = widened(as_array(x, op))
    if x.ndim > 2:
        raise ShapeError(f"{op}: shape {x.shape} has too many axes; give a vector or a matrix")
    return x.reshape(1, x.size) if x.ndim < 2 else x if rowvar else x.T


def cov(
    x: ArrayLike, /, y: ArrayLike = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None
) -> Array:
    """The covariance matrix of the rows of `x` and `y`, or without `rowvar` of their columns.

    >>> ts.cov([0, 1, 2], [4, 2, 0])
    Array([[ 1., -2.],
           [-2.,  4.]], dtype=float32)
    """
    rows = joining.concat([_variables("cov", part, rowvar) for part in (x, y) if part is not None])
    rows = statistics.centered(rows, (1,))
    freedom = max(rows.shape[1] - (int(not bias) if ddof is None else ddof), 0)
    matrix = rows @ complexes.conj(rows).T / freedom
    return matrix.reshape(()) if len(rows) == 1 else matrix


def corrcoef(x: ArrayLike, /, y: ArrayLike = None, rowvar: bool = True) -> Array:
    """Pearson's correlation coefficients, arranged as `cov` arranges covariances.

    >>> ts.corrcoef([0, 1, 2], [4, 2, 0]).round(3)
    Array([[ 1., -1.],
           [-1.,  1.]], dtype=float32)
    """
    matrix = cov(x, y, rowvar)
    spread = arithmetic.sqrt((diagonals.diagonal(matrix) if matrix.ndim else matrix).real)
    ratios = matrix / spread / (spread[:, None] if matrix.ndim else spread)
    return ratios if inspection.iscomplexobj(ratios) else bounding.clip(ratios, -1, 1)
