"""Counting values in bins."""

from typing import Any

import twinshade as ts
from twinshade.arrays import Array, ArrayLike, as_array
from twinshade.functions.gathering import as_indices
from twinshade.functions.promotion import promote
from twinshade.shared import shapes
from twinshade.shared.dtypes import BOOL
from twinshade.shared.errors import ArgumentError, ShapeError

__all__ = ["bincount", "histogram"]


def _even_edges(x: Array, count: int, limits: Any) -> Array:
    if limits is None:
        low, high = (ts.min(x), ts.max(x)) if x.size else (0, 1)
    elif as_array(limits, "histogram").shape == (2,) and limits[0] <= limits[1]:
        low, high = limits
    else:
        raise ArgumentError(f"histogram: range is {limits}; give (low, high), with low at most high")
    margin = ts.where(low == high, 0.5, 0.0)
    return ts.linspace(low - margin, high + margin, count + 1)


def histogram(
    a: ArrayLike, bins: ArrayLike = 10, range: Any = None, density: bool = False, weights: ArrayLike = None
) -> tuple[Array, Array]:
    """How many values fall in each bin, and the edges. `bins` is their number or their ascending edges, not a name.

    Values are compared as floats. Give `range` if some may be NaN or infinite.

    >>> ts.histogram([0, 1, 1, 4], bins=2)[0].tolist()
    [3, 1]
    """
    op = "histogram"
    x, edges = ts.ravel(promote(op, a, inexact=True)[0]), as_array(bins, op)
    if not edges.ndim:
        edges = _even_edges(x, shapes.integer(op, "bins", bins, least=1), range)
    if edges.ndim != 1 or edges.size < 2:
        raise ShapeError(f"{op}: bins has shape {edges.shape}; give a number, or a vector of at least 2 edges")
    count = edges.size - 1
    places = ts.where(x == edges[-1], count, ts.searchsorted(edges, x, side="right")) - 1  # the last bin is closed
    totals = ts.bincount(places, None if weights is None else ts.ravel(weights), length=count)
    return totals / ts.sum(totals) / ts.diff(edges) if density else totals, edges


def bincount(x: ArrayLike, /, weights: ArrayLike = None, minlength: int = 0, *, length: int | None = None) -> Array:
    """How often each integer from 0 up occurs in a vector, or the sum of its weights.

    The extremes are read back, unless `length` fixes the number of bins; then values outside them are dropped.

    >>> np.asarray(ts.bincount([1, 3, 1]))
    array([0, 2, 0, 1], dtype=int32)
    """
    op = "bincount"
    x = as_indices(op, ts.astype(x, ts.int32) if getattr(x, "dtype", None) == BOOL else x)
    amounts = ts.ones(x.shape, dtype=ts.int32) if weights is None else promote(op, weights, inexact=True)[0]
    if x.ndim != 1 or amounts.shape != x.shape:
        raise ShapeError(f"{op}: needs a vector and one weight for each element, not {x.shape} and {amounts.shape}")
    if length is None:
        least, greatest = (int(ts.min(x)), int(ts.max(x))) if x.size else (0, -1)
        if least < 0:
            raise ArgumentError(f"{op}: found the value {least}; values must be 0 or more, unless length is given")
        length = max(greatest + 1, shapes.integer(op, "minlength", minlength, least=0))
    return ts.segment_sum(amounts, x, shapes.integer(op, "length", length, least=0))
