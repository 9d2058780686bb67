"""Reductions, scans and sorts."""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf, prod
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.pytorch.lowering import computed_in, lower_all, lowers, pulled_back
from twinshade.importers.pytorch.ops.movement import at
from twinshade.importers.values import Value
from twinshade.shared.dtypes import DType

Dims = int | Sequence[int] | None


def _axes(x: Value, dim: Dims) -> int | tuple[int, ...] | None:
    """No dims means all."""
    return None if dim is None or dim == [] or not x.ndim else dim if isinstance(dim, int) else tuple(dim)


def _reduce(name: str, x: Value, dim: Dims = None, keepdim: bool = False, *, dtype: DType) -> Value:
    if type(x) is not Array:
        return getattr(np, name)(x.astype(dtype), axis=_axes(x, dim), keepdims=keepdim)
    return getattr(ts, name)(computed_in(x, dtype), axis=_axes(x, dim), keepdims=keepdim)


def _test(function: Callable[..., Array], x: Array, dim: Dims = None, keepdim: bool = False) -> Array:
    return x != 0 if dim == [] else function(x, axis=_axes(x, dim), keepdims=keepdim)


def _extreme(name: str, x: Array, dim: int, keepdim: bool) -> tuple[Array, Array]:
    """Taking the value at the index sends its gradient to one element, as PyTorch does."""
    places = getattr(ts, f"arg{name}")(x, axis=dim, keepdims=True)
    return _at_places(x, places, dim, keepdim)


def _at_places(x: Array, places: Array, dim: int, keepdim: bool) -> tuple[Array, Array]:
    values = ts.take_along_axis(x, places, axis=dim)
    return (values, places) if keepdim else (ts.squeeze(values, dim), ts.squeeze(places, dim))


_NAMES = {"sum": "sum", "prod": "prod", "mean": "mean", "amax max.default": "max", "amin min.default": "min"}
lower_all({names: partial(_reduce, ours) for names, ours in _NAMES.items()}, "either")
lower_all({"any": partial(_test, ts.any), "all": partial(_test, ts.all)})
lower_all(
    {
        "argmax": lambda x, dim, keepdim: ts.argmax(x, axis=dim, keepdims=keepdim),
        "argmin": lambda x, dim, keepdim: ts.argmin(x, axis=dim, keepdims=keepdim),
        "max.dim": partial(_extreme, "max"),
        "min.dim": partial(_extreme, "min"),
        "cumsum": lambda x, dim, *, dtype: ts.cumsum(computed_in(x, dtype), axis=dim),
        "cumprod": lambda x, dim, *, dtype: ts.cumprod(computed_in(x, dtype), axis=dim),
        "topk": lambda x, k, dim, largest, is_sorted: ts.top_k(x, k, dim, largest=largest),
        "_softmax": lambda x, dim, widen, *, dtype: ts.nn.softmax(computed_in(x, dtype), dim),
        "_log_softmax": lambda x, dim, widen, *, dtype: ts.nn.log_softmax(computed_in(x, dtype), dim),
        "kthvalue": lambda x, k, dim, keepdim: _ranked(x, k - 1, dim, keepdim),
        "sort.default": lambda x, dim, descending: _sorted(x, dim, descending),
        "sort.stable": lambda x, *, stable, dim, descending: _sorted(x, dim, descending),
    },
    "lifted",
)


@lowers("var.correction")
def variance(x: Array, dim: Dims, *, correction: float | None, keepdim: bool) -> Array:
    axes, correction = _axes(x, dim), 1 if correction is None else correction
    count = x.size if axes is None else prod(x.shape[axis] for axis in np.atleast_1d(axes))
    if count > int(correction):
        return ts.var(x, axis=axes, correction=correction, keepdims=keepdim)
    return ts.where(ts.var(x, axis=axes, keepdims=keepdim) > 0, ts.inf, ts.nan)  # a driver may fold 0 / 0 to 0


@lowers("var_mean.correction")
def variance_and_mean(x: Array, dim: Dims, *, correction: float | None, keepdim: bool) -> tuple[Array, Array]:
    return variance(x, dim, correction=correction, keepdim=keepdim), ts.mean(x, axis=_axes(x, dim), keepdims=keepdim)


@lowers("linalg_vector_norm")
def vector_norm(x: Array, order: float, dim: Dims = None, keepdim: bool = False) -> Array:
    return ts.linalg.vector_norm(x, axis=_axes(x, dim), keepdims=keepdim, ord=order)


def _sorted(x: Array, dim: int, descending: bool) -> tuple[Array, Array]:
    return _at_places(x, ts.argsort(x, axis=dim, descending=descending), dim, True)


def _ranked(x: Array, rank: Any, dim: int, keepdim: bool) -> tuple[Array, Array]:
    """The element that sorting would put at a place, which may differ from row to row."""
    order = ts.argsort(x, axis=dim)
    places = (
        ts.take_along_axis(order, rank, axis=dim) if type(rank) is Array else order[at(x, dim, slice(rank, rank + 1))]
    )
    return _at_places(x, places, dim, keepdim)


def _median(skips_nan: bool, x: Array, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower of two middle values. NaN sorts last."""
    if dim is None:
        return _median(skips_nan, x.reshape(-1), 0)[0] if x.size else ts.asarray(ts.nan)
    count = ts.sum(~ts.isnan(x), axis=dim, keepdims=True)
    middle = ts.maximum(count - 1, 0) // 2
    return _ranked(x, middle if skips_nan else ts.where(count < x.shape[dim], count, middle), dim, keepdim)


lower_all({"median": partial(_median, False), "nanmedian": partial(_median, True)}, "lifted")


@lowers("mode", "lifted")
def mode(x: Array, dim: int, keepdim: bool) -> tuple[Array, Array]:
    """The least of the commonest values, at its last place."""
    rows = ts.sort(ts.moveaxis(x, dim, -1))
    starts, ends = (ts.searchsorted(rows, rows, side) for side in ("left", "right"))
    last = ts.take_along_axis(ends, ts.argmax(ends - starts, axis=-1, keepdims=True)) - 1
    return _ranked(x, ts.moveaxis(last, -1, dim), dim, keepdim)


def _scanned(merge: Callable[..., Sequence[Array]], dim: int, *arrays: Array) -> Sequence[Array]:
    """By doubling. `merge` takes the earlier arrays and then the later ones."""
    reach, x = 1, arrays[0]
    while reach < x.shape[dim]:
        head, earlier, later = (at(x, dim, part) for part in (slice(reach), slice(-reach), slice(reach, None)))
        merged = merge(*(y[earlier] for y in arrays), *(y[later] for y in arrays))
        arrays = tuple(ts.concat([y[head], rest], axis=dim) for y, rest in zip(arrays, merged, strict=True))
        reach *= 2
    return arrays


def _running(wins: Callable[[Array, Array], Array], x: Array, dim: int) -> Sequence[Array]:
    def merge(a: Array, i: Array, b: Array, j: Array) -> tuple[Array, Array]:
        is_later = wins(b, a) | ts.isnan(b)
        return ts.where(is_later, b, a), ts.where(is_later, j, i)

    return _scanned(merge, dim, x, ts.broadcast_to(ts.indices(x.shape, sparse=True)[dim], x.shape))


lower_all(
    {
        "cummax": partial(_running, ts.greater_equal),
        "cummin": partial(_running, ts.less_equal),
        "logcumsumexp": lambda x, dim: _scanned(lambda a, b: [ts.logaddexp(a, b)], dim, x),
    },
    "lifted",
)


@lowers("histc")
def histc(x: Array, bins: int, low: Any, high: Any) -> Array:
    if low == high and x.size:
        low, high = ts.min(x), ts.max(x)
    low, high = ts.where(low == high, low - 1, low), ts.where(low == high, high + 1, high)
    places = ts.minimum(ts.astype((x - low) * bins / (high - low), ts.int32), bins - 1)
    return ts.bincount(ts.where((x >= low) & (x <= high), places, bins).reshape(-1), length=bins)


lowers("bincount")(lambda x, weights, minlength: ts.bincount(x, weights, minlength))


@lowers("_cdist_forward")
def distances(a: Array, b: Array, order: float, mode: int | None = None) -> Array:
    differences = a[..., :, None, :] - b[..., None, :, :]
    return vector_norm(differences, order, -1) if a.shape[-1] or order != inf else ts.sum(differences, axis=-1)


@lowers("_pdist_forward")
def pairwise_distances(x: Array, order: float) -> Array:
    first, second = np.triu_indices(x.shape[0], 1)
    return distances(x[first, None], x[second, None], order).reshape(-1)


lower_all(
    {
        "_cdist_backward": lambda g, a, b, order, y: pulled_back(lambda a: distances(a, b, order), a, g),
        "_pdist_backward": lambda g, x, order, y: pulled_back(lambda x: pairwise_distances(x, order), x, g),
    }
)
