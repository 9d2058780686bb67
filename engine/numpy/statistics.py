"""Quantiles, histograms and covariances."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.core.recipes import remembered
from twinshade.functions.selection import ranked
from twinshade.numpy.arrays import ndarray, xp
from twinshade.numpy.operands import (
    UNSET,
    array_of,
    axes_of,
    refuse,
    require,
    result,
    tiny,
    to_host,
    value,
    wrap,
)
from twinshade.shared.dtypes import INT32
from twinshade.shared.errors import ArgumentError, DTypeError, ShapeError

__all__ = [
    "bincount",
    "corrcoef",
    "cov",
    "digitize",
    "histogram",
    "histogram2d",
    "histogram_bin_edges",
    "histogramdd",
    "median",
    "nanmedian",
    "nanpercentile",
    "nanquantile",
    "percentile",
    "quantile",
]

# The plotting positions of Hyndman and Fan (1996), for the methods that interpolate.
_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (0.5, 0.5),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
_ROUNDINGS = {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}


def _rank(n: Any, q: Any, method: str) -> Any:
    """Where a quantile of `n` sorted values lies among them. `n` may be on the device, and then so is this."""
    if method in _POSITIONS:
        alpha, beta = _POSITIONS[method]
        return n * q + (alpha + q * (1 - alpha - beta)) - 1
    if method == "inverted_cdf":
        return np.ceil(n * q - 1)
    if method == "averaged_inverted_cdf":
        return np.ceil(n * q - 1) + 0.5 * (n * q % 1 == 0)
    if method == "closest_observation":
        return np.rint(n * q) - 1
    if method == "midpoint":
        return (np.floor((n - 1) * q) + np.ceil((n - 1) * q)) / 2
    return _ROUNDINGS.get(method, np.positive)((n - 1) * q)


def _neighbours(a: ndarray, q: Any, axis: Any, keepdims: Any, method: str, skips_nan: bool) -> tuple[Any, Any, Any]:
    """The sorted values on each side of each quantile, and how far between them it is."""
    axes = axes_of(a, axis)
    rows = xp.moveaxis(a, axes, range(len(axes)))
    rest = rows.shape[len(axes) :]
    rows = rows.reshape(math.prod(rows.shape[: len(axes)]), *rest)
    if not len(rows):
        rows = xp.full((1, *rest), math.nan)
    n = xp.count_nonzero(~xp.isnan(rows), 0, keepdims=True) if skips_nan else len(rows)
    rank = np.maximum(np.minimum(_rank(n, q.astype(float).reshape(-1, *(1,) * len(rest)), method), n - 1), 0)
    if rows.dtype == np.float32 and not skips_nan:  # a few ranks among many values are found without a sort
        ends = xp.split(ranked(value(rows), np.array([np.floor(rank), np.ceil(rank)]).ravel()), 2)
    else:
        ordered = value(xp.sort(rows, 0))
        ends = [wrap(ts.take_along_axis(ordered, value(pick(rank), INT32), 0)) for pick in (np.floor, np.ceil)]
    if rows.dtype.kind in "fc" and not skips_nan:
        ends = [xp.where(xp.isnan(rows).any(0), math.nan, end) for end in ends]
    if keepdims is not UNSET and keepdims:
        rest = tuple([1 if k in axes else size for k, size in enumerate(a.shape)])
    below, above, share = (x.reshape((*q.shape, *rest)) for x in xp.broadcast_arrays(*ends, rank % 1))
    return below, above, share


def _quantile(own: Callable[..., Any], whole: int, skips_nan: bool) -> Callable[..., Any]:
    def quantile(
        a: Any,
        q: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: Any = False,
        *,
        weights: Any = None,
    ) -> Any:
        refuse(own.__name__, weights=weights is not None)
        a, q = array_of(a), to_host(q)
        dtype = own(np.ones(2 * bool(a.size or skips_nan), a.dtype), q, method=method).dtype
        below, above, share = _neighbours(a, np.true_divide(q, whole), axis, keepdims, method, skips_nan)
        if dtype.kind == "f" and method not in (*_ROUNDINGS, "inverted_cdf", "closest_observation"):
            below, above, share = (x.astype(dtype) for x in (below, above, share))
            below = xp.where(share < 0.5, below + (above - below) * share, above - (above - below) * (1 - share))
        return result(below, out)

    return quantile


quantile, percentile = _quantile(np.quantile, 1, False), _quantile(np.percentile, 100, False)
nanquantile, nanpercentile = _quantile(np.nanquantile, 1, True), _quantile(np.nanpercentile, 100, True)


def _median(skips_nan: bool) -> Callable[..., Any]:
    def median(a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: Any = False) -> Any:
        below, above, share = _neighbours(array_of(a), np.array(0.5), axis, keepdims, "linear", skips_nan)
        return result(xp.where(share == 0, xp.mean([below], 0), xp.mean([below, above], 0)), out)

    return median


median, nanmedian = _median(False), _median(True)


def _totals(ids: ndarray, weights: Any, count: int) -> ndarray:
    """The weight in each bin. Ids outside the bins count for nothing."""
    terms = ts.ones(ids.shape, INT32) if weights is None else value(weights)
    return wrap(value(ts.segment_sum(terms, value(ids, INT32), count), int if weights is None else None))


def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> ndarray:
    x = array_of(x) if np.size(x) else xp.asarray(x, int)
    weights = None if weights is None else array_of(weights)
    np.bincount(tiny(x), None if weights is None else tiny(weights), min(minlength, 0))
    if weights is not None and weights.shape != x.shape:
        raise ShapeError("bincount: The weights and list don't have the same length.")
    least, greatest = xp.stack([x.min(), x.max()]).tolist() if x.size else (0, -1)
    if least < 0:
        raise ArgumentError("bincount: 'list' argument must have no negative elements")
    return _totals(x, None if weights is None else weights.astype(float), max(greatest + 1, minlength))


def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    x, bins = array_of(x), array_of(bins)
    np.digitize(tiny(x), tiny(bins))
    side, rises = "left" if right else "right", xp.all(bins[1:] >= bins[:-1])
    require(rises | xp.all(bins[1:] <= bins[:-1]), ArgumentError, "bins must be monotonically increasing or decreasing")
    return result(xp.where(rises, xp.searchsorted(bins, x, side), len(bins) - xp.searchsorted(bins[::-1], x, side)))


def _edges(a: ndarray, bins: Any, span: Any, weights: Any) -> Any:
    """On the host, from as little of the data as NumPy's rule needs."""
    if isinstance(bins, str):
        return np.histogram_bin_edges(np.asarray(a), bins, to_host(span), to_host(weights))
    is_needed = span is None and np.ndim(bins) == 0 and a.size
    known = np.asarray(xp.stack([a.min(), a.max()])) if is_needed else np.zeros(0, a.dtype)
    return np.histogram_bin_edges(known, to_host(bins), to_host(span))


def _bin_of(a: ndarray, edges: Any) -> ndarray:
    """-1 outside the edges. The last bin is closed."""
    return xp.where((a >= edges[0]) & (a <= edges[-1]), xp.searchsorted(edges[:-1], a, "right") - 1, -1)


def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> ndarray:
    return array_of(_edges(xp.ravel(a), bins, range, weights))


def histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> tuple[Any, Any]:
    if weights is not None and np.shape(weights) != np.shape(a):
        raise ShapeError("histogram: weights should have the same shape as a.")
    a, weights = xp.ravel(a), None if weights is None else xp.ravel(weights)
    edges = _edges(a, bins, range, weights)
    uploaded = array_of(edges)
    counts = wrap(remembered(_histogram, None, *(value(x) for x in (a, uploaded, weights) if x is not None)))
    return counts / np.diff(edges).astype(float) / counts.sum() if density else counts, uploaded


def _histogram(_: None, a: Array, edges: Array, weights: Array | None = None) -> Array:
    return value(_totals(_bin_of(wrap(a), wrap(edges)), weights, len(edges) - 1))


def histogramdd(sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    columns = array_of(sample).T if getattr(sample, "ndim", 0) == 2 else xp.atleast_2d(sample)
    each = list(bins) if np.iterable(bins) else [bins] * len(columns)
    spans = [None] * len(columns) if range is None else range
    edges = [_edges(x, n, span, None) for x, n, span in zip(columns, each, spans, strict=True)]
    shape, ids = [len(own) - 1 for own in edges], xp.zeros(columns.shape[1], int)
    for x, own in zip(columns, edges, strict=True):
        place = _bin_of(x, own)
        ids = xp.where((ids < 0) | (place < 0), -1, ids * (len(own) - 1) + place)
    counts = _totals(ids, None if weights is None else xp.asarray(weights, float), math.prod(shape))
    counts = counts.reshape(shape).astype(float)
    if density:
        counts = counts / counts.sum() / math.prod(np.ix_(*map(np.diff, edges)))
    return counts, list(map(array_of, edges))


def histogram2d(x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    if len(x) != len(y):
        raise ShapeError("histogram2d: x and y must have the same length.")
    counts, edges = histogramdd(
        [x, y], [bins] * 2 if np.iterable(bins) and len(list(bins)) > 2 else bins, range, density, weights
    )
    return counts, *edges


def _weights(name: str, given: Any, count: int) -> Any:
    if given is None:
        return 1.0
    weights = xp.asarray(given, float)
    if weights.shape != (count,):
        raise RuntimeError(f"cov: {name} must have one value for each of {count} observations, not {weights.shape}")
    require(weights >= 0, ArgumentError, f"cov: {name} cannot be negative")
    if name == "fweights":
        require(weights % 1 == 0, DTypeError, "cov: fweights must be integer")
    return weights


def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> ndarray:
    given = [array_of(x) for x in (m, y) if x is not None]
    if any(x.ndim > 2 for x in given) or (ddof is not None and ddof != int(ddof)):
        raise ArgumentError("cov: the data has at most 2 dimensions, and ddof is an integer")
    dtype = np.result_type(float, *(x.dtype for x in given)) if dtype is None else dtype
    rows = [xp.array(x, dtype, ndmin=2) for x in given]
    if not rowvar:  # a vector is still one variable, as is a single row of `y`
        rows = [x if (len(x) == 1 if k else given[0].ndim < 2) else x.T for k, x in enumerate(rows)]
    if not len(rows[0]):
        return xp.zeros((0, 0))
    x, ddof = xp.concatenate(rows), int(not bias) if ddof is None else operator.index(int(ddof))
    if fweights is None and aweights is None:
        x -= x.mean(1, keepdims=True)
        return xp.squeeze(x @ x.T.conj() / max(x.shape[1] - ddof, 0))
    reliability = _weights("aweights", aweights, x.shape[1])
    weights = _weights("fweights", fweights, x.shape[1]) * reliability
    x -= xp.average(x, 1, weights, keepdims=True)
    freedom = weights.sum() - ddof * (weights * reliability).sum() / weights.sum()
    return xp.squeeze(x @ (x * weights).T.conj() / xp.maximum(freedom, 0))


def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    deviations = xp.sqrt(c.diagonal().real)
    c = c / deviations[:, None] / deviations
    for part in (c.real, c.imag) if c.dtype.kind == "c" else (c,):
        xp.clip(part, -1, 1, out=part)
    return c
