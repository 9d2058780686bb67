"""Counting values in bins."""

from typing import Any

from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.recipes import remembered
from twinshade.functions import (
    creation,
    inspection,
    joining,
    logic,
    products,
    promotion,
    scans,
    scattering,
    shaping,
    sorting,
    statistics,
)
from twinshade.functions.gathering import as_indices
from twinshade.functions.promotion import beside, cast, has_wide, promote
from twinshade.shared import shapes
from twinshade.shared.dtypes import BOOL, FLOAT32, FLOAT64, INT32, is_wide
from twinshade.shared.errors import ArgumentError, ShapeError

__all__ = ["bincount", "digitize", "histogram", "histogram2d"]


def _even_edges(op: str, x: Array, count: int, limits: Any) -> Array:
    if limits is None:
        low, high = (statistics.min(x), statistics.max(x)) if x.size else (0, 1)
    elif as_array(limits, op).shape == (2,) and limits[0] <= limits[1]:
        low, high = limits
    else:
        raise ArgumentError(f"{op}: range is {limits}; give (low, high), with low at most high")
    if is_wide(x.dtype):
        low, high = (as_array(end, op, x.dtype) for end in (low, high))
    margin = logic.where(low == high, 0.5, 0.0)
    return creation.linspace(low - margin, high + margin, count + 1)


def _binned(op: str, values: ArrayLike, bins: ArrayLike, limits: Any) -> tuple[Array, Array]:
    """The bin of each value, or -1 if it has none, and the edges."""
    if isinstance(bins, str):
        raise ArgumentError(f"{op}: bins cannot be {bins!r}; give a number, or edges from numpy.histogram_bin_edges")
    x, edges = shaping.ravel(promote(op, values, inexact=True)[0]), beside(op, bins, values)
    if not edges.ndim:
        edges = _even_edges(op, x, shapes.integer(op, "bins", bins, least=1), limits)
    if edges.ndim != 1 or edges.size < 2:
        raise ShapeError(f"{op}: bins has shape {edges.shape}; give a number, or a vector of at least 2 edges")
    passed = sorting.searchsorted(edges, x, side="right")
    return logic.where(x == edges[-1], edges.size - 1, passed % edges.size) - 1, edges  # the last bin is closed


def _totals(places: Array, weights: ArrayLike, count: int) -> Array:
    return bincount(places, None if weights is None else shaping.ravel(weights), length=count)


def histogram(
    a: ArrayLike, bins: ArrayLike = 10, range: Any = None, density: bool = False, weights: ArrayLike = None
) -> tuple[Array, Array]:
    """How many values fall in each bin, and the edges. `bins` is their number or their ascending edges, not a name.

    Values are compared as floats. Give `range` if some may be NaN or infinite.

    >>> ts.histogram([0, 1, 1, 4], bins=2)[0].tolist()
    [3, 1]
    """
    places, edges = _binned("histogram", a, bins, range)
    totals = _totals(places, weights, edges.size - 1)
    if density and is_wide(edges.dtype):
        totals = cast(totals, FLOAT64)
    return totals / statistics.sum(totals) / scans.diff(edges) if density else totals, edges


def histogram2d(
    x: ArrayLike, y: ArrayLike, bins: Any = 10, range: Any = None, density: bool = False, weights: ArrayLike = None
) -> tuple[Array, Array, Array]:
    """As `histogram`, for points: their counts as floats, with a row for each bin of `x`, and the edges of both.

    `bins` serves both coordinates, or is a pair with one for each. `range` is a pair of (low, high).

    >>> ts.histogram2d([0, 0, 1], [0, 1, 1], bins=2)[0].tolist()
    [[1.0, 1.0], [0.0, 1.0]]
    """
    op = "histogram2d"
    is_pair = len(bins) == 2 if isinstance(bins, list | tuple) else inspection.shape(bins)[:1] == (2,)
    if range is not None and len(range) != 2:
        raise ArgumentError(f"{op}: range is {range}; give (low, high) for x and for y")
    sides = zip((x, y), bins if is_pair else (bins, bins), (None, None) if range is None else range, strict=True)
    (rows, x_edges), (columns, y_edges) = (_binned(op, *side) for side in sides)
    if rows.size != columns.size:
        raise ShapeError(f"{op}: x has {rows.size} values and y has {columns.size}; give both for each point")
    height, width = shapes.as_shape(op, (x_edges.size - 1, y_edges.size - 1))
    places = logic.where((rows < 0) | (columns < 0), -1, rows * width + columns)
    totals = _totals(places, weights, height * width).reshape(height, width)
    totals = cast(totals, FLOAT64 if has_wide((totals, x_edges, y_edges)) else FLOAT32)
    areas = products.outer(scans.diff(x_edges), scans.diff(y_edges))
    return totals / statistics.sum(totals) / areas if density else totals, x_edges, y_edges


def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Array:
    """The number of each value's bin, where the edges ascend or descend. With `right`, a bin has its upper edge.

    Unlike NumPy's, it does not check that the edges are in order.

    >>> ts.digitize([0.5, 1, 7], [0, 1, 2]).tolist()
    [1, 2, 3]
    """
    edges, side = beside("digitize", bins, x), "left" if right else "right"
    if edges.ndim != 1:
        raise ShapeError(f"digitize: bins has shape {edges.shape}; give a vector of edges")
    descends = statistics.any(edges[:1] > edges[-1:])
    passed = sorting.searchsorted(logic.where(descends, edges[::-1], edges), x, side)
    return logic.where(descends, edges.size - passed, passed)


def bincount(x: ArrayLike, /, weights: ArrayLike = None, minlength: int = 0, *, length: int | None = None) -> Array:
    """How often each integer from 0 up occurs in a vector, or the sum of its weights.

    The extremes are read back, unless `length` fixes the number of bins; then values outside them are dropped.

    >>> np.asarray(ts.bincount([1, 3, 1]))
    array([0, 2, 0, 1], dtype=int32)
    """
    op = "bincount"
    x = as_indices(op, promotion.astype(x, INT32) if getattr(x, "dtype", None) == BOOL else x)
    amounts = [] if weights is None else promote(op, weights, inexact=True)
    shape = amounts[0].shape if amounts else x.shape
    if x.ndim != 1 or shape != x.shape:
        raise ShapeError(f"{op}: needs a vector and one weight for each element, not {x.shape} and {shape}")
    if length is None:
        least, greatest = remembered(_extremes, (), x).tolist() if x.size else (0, -1)
        if least < 0:
            raise ArgumentError(f"{op}: found the value {least}; values must be 0 or more, unless length is given")
        length = max(greatest + 1, shapes.integer(op, "minlength", minlength, least=0))
    return remembered(_tally, shapes.integer(op, "length", length, least=0), x, *amounts)


def _extremes(_: tuple[()], x: Array) -> Array:
    return joining.stack([statistics.min(x), statistics.max(x)])


def _tally(length: int, x: Array, amounts: Array | None = None) -> Array:
    return scattering.segment_sum(creation.ones(x.shape, dtype=INT32) if amounts is None else amounts, x, length)
