"""Ops that read or write at positions that are data, and those that find such positions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.lengths import found
from twinshade.importers.positions import check_within
from twinshade.importers.pytorch.lowering import lower_all, lowers, pulled_back
from twinshade.importers.values import known
from twinshade.shared import dtypes

Indices = Sequence[Array | None]

_MODES = {None: "set", "sum": "add", "mean": "add", "prod": "multiply", "amax": "max", "amin": "min"}
_MODES |= {"add": "add", "multiply": "multiply"}
_BAGS = ("sum", "mean", "amax")
_MEAN, _MAX = 1, 2


@ts.custom_vjp
def _divided_gradient(x: Array, divisor: Array) -> Array:
    return x


_divided_gradient.defvjp(lambda x, divisor: (x, divisor), lambda divisor, g: (g / divisor, None))


def _by_frequency(y: Array, indices: Array, rows: int) -> Array:
    """Rows of a table, whose gradients are divided by how often each was taken."""
    return _divided_gradient(y, ts.take(ts.bincount(indices.reshape(-1), length=rows), indices)[..., None])


@lowers("embedding")
def embedding(table: Array, indices: Array, padding: int, scaled: bool, sparse: bool) -> Array:
    """Positions that need no data are checked, since a sequence may be longer than their table."""
    rows = table.shape[0]
    check_within(indices, rows)
    is_long = not indices._node.abstract and indices.ndim and indices.shape[-1] > rows
    y = ts.take(table, known(indices) if is_long else indices, axis=0)
    y = _by_frequency(y, indices, rows) if scaled else y
    return y if padding < 0 else ts.where((indices == padding)[..., None], ts.stop_gradient(y), y)


@lowers("embedding_renorm")
def limit_norms(table: Array, indices: Array, most: float, order: float) -> Array:
    rows = ts.take(table, indices, axis=0)
    norms = ts.linalg.vector_norm(rows, axis=-1, keepdims=True, ord=order)
    return index_put(table, [indices], ts.where(norms > most, rows * (most / (norms + 1e-7)), rows), False)


@lowers("embedding_dense_backward")
def embedding_backward(g: Array, indices: Array, rows: int, padding: int, scaled: bool) -> Array:
    indices, g = indices.reshape(-1), g.reshape(indices.size, g.shape[-1])
    total = ts.segment_sum(ts.where((indices == padding)[:, None], 0, g) if padding >= 0 else g, indices, rows)
    return total / ts.maximum(ts.bincount(indices, length=rows), 1)[:, None] if scaled else total


@lowers("_embedding_bag _embedding_bag_forward_only")
def embedding_bag(
    table: Array, indices: Array, offsets: Array, scaled: bool, mode: int, sparse: bool, weights: Array | None,
    has_end: bool, padding: int,
) -> tuple[Array, ...]:  # fmt: skip
    count = offsets.size - has_end
    bags = ts.searchsorted(offsets, ts.arange(indices.size), side="right") - 1
    rows = ts.take(table, indices, axis=0) * (1 if weights is None else weights[:, None])
    rows = _by_frequency(rows, indices, table.shape[0]) if scaled else rows
    kept = ts.where(indices == padding, count, bags)  # a place out of range is dropped
    y = _reduced(ts.zeros((count, table.shape[1])), kept[:, None], rows, _BAGS[mode], include_self=False)
    is_chosen = (rows == ts.take(y, bags, axis=0)) & (mode == _MAX)
    places = ts.where(is_chosen, ts.arange(indices.size)[:, None], indices.size)
    firsts = ts.scatter_nd(ts.full(y.shape, indices.size), kept[:, None], places, "min")  # of the maxima
    return y, bags, ts.bincount(kept, length=count), firsts


@lowers("_embedding_bag_backward")
def embedding_bag_backward(
    g: Array, indices: Array, offsets: Array, bags: Array, sizes: Array, firsts: Array, rows: int, scaled: bool,
    mode: int, sparse: bool, weights: Array | None, padding: int,
) -> Array:  # fmt: skip
    g = ts.take(g / ts.maximum(sizes, 1)[:, None] if mode == _MEAN else g, bags, axis=0)
    if mode == _MAX:
        g = ts.where(ts.take(firsts, bags, axis=0) == ts.arange(indices.size)[:, None], g, 0)
    return embedding_backward(g if weights is None else g * weights[:, None], indices, rows, padding, scaled)


def _key(indices: Indices) -> tuple[Any, ...]:
    return tuple(slice(None) if x is None else x != 0 if x.dtype == np.uint8 else x for x in indices)


@lowers("index.Tensor _unsafe_index")
def index(x: Array, indices: Indices) -> Array:
    return x[_key(indices)]


@lowers("index_put _unsafe_index_put")
def index_put(x: Array, indices: Indices, values: Array, accumulate: bool) -> Array:
    key, values = _key(indices), ts.astype(values, x.dtype)
    axis, chosen = len(key) - 1, key[-1]
    is_single = all(other is None for other in indices[:-1])
    if is_single and chosen.dtype == bool and values.size == 1:  # so the number of places need not be read
        mask, value = chosen[(..., *[None] * (x.ndim - axis - chosen.ndim))], values.reshape(())
        return ts.where(mask, x + value if accumulate else value, x)
    if not accumulate:
        y = x.copy()
        y[key] = values
        return y
    if is_single and chosen.dtype != bool:
        values = ts.broadcast_to(values, x.shape[:axis] + chosen.shape + x.shape[axis + 1 :])
        rows = values.reshape((*x.shape[:axis], chosen.size, *x.shape[axis + 1 :]))
        return index_reduce(x, axis, chosen, rows, "sum", include_self=True)
    places = ts.arange(x.size).reshape(x.shape)[key]
    return ts.scatter_nd(x.reshape(-1), places[..., None], values, "add").reshape(x.shape)


def _reduced(x: Array, places: Array, values: Array, how: str | None, include_self: bool) -> Array:
    """As `scatter_nd`, with PyTorch's reductions."""
    mode = _MODES[how]
    if not include_self:
        least, most = dtypes.extremes(x.dtype)
        x = ts.scatter_nd(x, places, {"add": 0, "multiply": 1, "max": least, "min": most}[mode])
    y = ts.scatter_nd(x, places, ts.astype(values, x.dtype), mode)
    if how != "mean":
        return y
    counts = ts.maximum(ts.scatter_nd(ts.full(x.shape, int(include_self)), places, 1, "add"), 1)
    return y / counts if x.dtype.kind == "f" else y // counts


@lowers("index_reduce", "lifted")
def index_reduce(x: Array, dim: int, indices: Array, values: Array, how: str, *, include_self: bool) -> Array:
    y = _reduced(
        ts.moveaxis(x, dim, 0), indices.reshape(indices.size, 1), ts.moveaxis(values, dim, 0), how, include_self
    )
    return ts.moveaxis(y, 0, dim)


@lowers("gather", "lifted")
def gather(x: Array, dim: int, indices: Array, *, sparse_grad: bool) -> Array:
    if not indices.size:
        return ts.zeros(indices.shape, x.dtype)
    x = x[tuple(slice(None if axis == dim % x.ndim else n) for axis, n in enumerate(indices.shape))]
    return ts.take_along_axis(x, indices, axis=dim)


@lowers("scatter", "lifted")
def scatter(
    x: Array, dim: int, indices: Array, values: Any, *, reduce: str | None = None, include_self: bool = True
) -> Array:
    if not indices.size:
        return x
    dim %= x.ndim
    values = (
        values[tuple(map(slice, indices.shape))] if type(values) is Array else ts.full(indices.shape, values, x.dtype)
    )
    fills = all(n == indices.shape[axis] for axis, n in enumerate(x.shape) if axis != dim)
    if fills and include_self and reduce != "mean":
        return ts.scatter_along_axis(x, indices, ts.astype(values, x.dtype), dim, _MODES[reduce])
    places = [indices if axis == dim else own for axis, own in enumerate(ts.indices(indices.shape))]
    return _reduced(x, ts.stack(places, axis=-1), values, reduce, include_self)


@lowers("masked_scatter")
def masked_scatter(x: Array, mask: Array, source: Array) -> Array:
    x, mask = ts.broadcast_arrays(x, mask)
    if not source.size:
        return x
    return ts.where(mask, ts.take(source, ts.cumsum(mask.reshape(-1)) - 1).reshape(x.shape), x)


@lowers("masked_scatter_backward")
def masked_scatter_backward(g: Array, mask: Array, shape: Sequence[int]) -> Array:
    return pulled_back(
        lambda source: masked_scatter(ts.zeros_like(g), mask, source), ts.zeros(tuple(shape), g.dtype), g
    )


@lowers("put")
def put(x: Array, indices: Array, values: Array, accumulate: bool) -> Array:
    return index_put(x.reshape(-1), [indices.reshape(-1)], values.reshape(-1), accumulate).reshape(x.shape)


@lowers("nonzero")
def nonzero(x: Array) -> Array:
    places = ts.argwhere(x) if x.ndim else ts.argwhere(x[None])[:, :0]
    found(places.shape[0])
    return places


@lowers("nonzero_static")
def nonzero_static(x: Array, *, size: int, fill_value: int) -> Array:
    if not x.size or not x.ndim:
        return ts.full((size, x.ndim), fill_value)
    places = ts.searchsorted(ts.cumsum(x.reshape(-1) != 0), ts.arange(size), side="right")
    coordinates = ts.stack(ts.unravel_index(ts.minimum(places, x.size - 1), x.shape), axis=-1)
    return ts.where((places < x.size)[:, None], coordinates, fill_value)


@lowers("masked_select")
def masked_select(x: Array, mask: Array) -> Array:
    x, mask = ts.broadcast_arrays(x, mask)
    y = x.reshape(-1)[mask.reshape(-1)]
    found(y.size)
    return y


@lowers("_unique2")
def unique(x: Array, is_sorted: bool, inverse: bool, counts: bool, dim: int | None = None) -> tuple[Array, ...]:
    values, places, numbers = ts.unique(x, False, True, True, axis=dim, equal_nan=False)
    return values, places.reshape(x.shape if dim is None else -1), numbers


@lowers("unique_consecutive")
def unique_consecutive(x: Array, inverse: bool, counts: bool, dim: int | None) -> tuple[Array, ...]:
    rows = x.reshape(-1) if dim is None else ts.moveaxis(x, dim, 0)
    changes = ts.any(rows[1:] != rows[:-1], axis=tuple(range(1, rows.ndim)))
    is_first = ts.concat([ts.ones(min(rows.shape[0], 1), bool), changes])
    values, places = rows[is_first], ts.cumsum(is_first) - 1
    numbers = ts.bincount(places, length=values.shape[0])
    return (values, places.reshape(x.shape), numbers) if dim is None else (ts.moveaxis(values, 0, dim), places, numbers)


@lowers("searchsorted")
def searchsorted(
    edges: Array, x: Any, *, out_int32: bool, right: bool, side: str | None = None, sorter: Array | None = None
) -> Array:
    edges = edges if sorter is None else ts.take_along_axis(edges, sorter, axis=-1)
    return ts.searchsorted(edges, x, side or ("right" if right else "left"))


lower_all(
    {
        "index_select": lambda x, dim, indices: ts.take(x, indices, axis=dim),
        "scatter_add": lambda x, dim, indices, values: scatter(x, dim, indices, values, reduce="sum"),
        "scatter_reduce": lambda x, dim, indices, values, how, *, include_self: scatter(
            x, dim, indices, values, reduce=how, include_self=include_self
        ),
    },
    "lifted",
)
lower_all(
    {
        "take": lambda x, indices: ts.take(x.reshape(-1), indices),
        "bucketize": lambda x, edges, **options: searchsorted(edges, x, **options),
        "unique_dim": lambda x, dim, is_sorted, inverse, counts: unique(x, is_sorted, inverse, counts, dim),
        "repeat_interleave.Tensor": lambda counts, *, output_size: (
            ts.repeat(ts.arange(counts.size), counts)
            if output_size is None
            else ts.searchsorted(ts.cumsum(counts), ts.arange(output_size), side="right")
        ),
    }
)
