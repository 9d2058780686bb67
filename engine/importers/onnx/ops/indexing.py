"""Ops that read or write at positions that are data, and those that find such positions."""

from collections.abc import Sequence

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.arithmetic import as_int64, namespace, placed
from twinshade.importers.lengths import found
from twinshade.importers.limits import leave_trace
from twinshade.importers.onnx.lowering import Number, Tensor, lowers
from twinshade.importers.onnx.ops.movement import along
from twinshade.importers.positions import check_within
from twinshade.importers.sized import Sized
from twinshade.importers.values import Value, is_known, known, size_of
from twinshade.shared.shapes import normal_axis

_MODES = {"none": "set", "add": "add", "mul": "multiply", "max": "max", "min": "min", "mean": "add"}


def _positions(shape: Sequence[int], axis: int) -> Array:
    return along(ts.arange(shape[axis]), axis, len(shape))


@lowers("Gather")
def gather(x: Value, indices: Value, *, axis: int = 0) -> Tensor:
    axis = normal_axis("Gather", axis, x.ndim)
    xp = namespace(x, indices, shape=x.shape[:axis] + indices.shape + x.shape[axis + 1 :])
    if type(indices) is Sized and not all(-x.shape[axis] <= n < x.shape[axis] for n in indices.items):
        indices = known(indices)
    if type(indices) is Array:
        check_within(indices, x.shape[axis])
    # Known indices stay on the host, where their range is checked.
    return xp.take(placed(xp, x), indices if namespace(indices) is np else placed(xp, indices), axis=axis)


@lowers("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = normal_axis("GatherElements", axis, x.ndim)
    x = x[tuple(slice(None if other == axis else n) for other, n in enumerate(indices.shape))]
    return namespace(x, indices).take_along_axis(x, indices, axis=axis)


@lowers("GatherND")
def gather_nd(x: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    return ts.gather_nd(x, indices, batch_dims)


@lowers("ScatterND", reduction=_MODES)
def scatter_nd(x: Array, indices: Array, updates: Array, *, reduction: str = "none") -> Array:
    if reduction != "mean":
        return ts.scatter_nd(x, indices, updates, _MODES[reduction])
    wide = x.dtype if x.itemsize >= 4 else np.float32 if x.dtype.kind == "f" else np.int32
    total = ts.scatter_nd(ts.astype(x, wide), indices, updates, "add")
    count = ts.scatter_nd(ts.ones_like(total), indices, 1, "add")
    return ts.astype(total / count if x.dtype.kind == "f" else total // count, x.dtype)


@lowers("ScatterElements", "Scatter", reduction=_MODES)
def scatter_elements(x: Array, indices: Array, updates: Array, *, axis: int = 0, reduction: str = "none") -> Array:
    axis = normal_axis("ScatterElements", axis, x.ndim)
    if reduction != "mean" and all(n == indices.shape[other] for other, n in enumerate(x.shape) if other != axis):
        return ts.scatter_along_axis(x, indices, updates, axis, _MODES[reduction])
    index = [ts.broadcast_to(_positions(indices.shape, other), indices.shape) for other in range(x.ndim)]
    index[axis] = indices
    return scatter_nd(x, ts.stack(index, axis=-1), updates, reduction=reduction)


@lowers("TensorScatter", mode=("linear", "circular"))
def tensor_scatter(
    cache: Array, update: Array, starts: Array | None = None, *, axis: int = -2, mode: str = "linear"
) -> Array:
    """Each place in the cache looks up what was written to it, so nothing is scattered."""
    source = ts.broadcast_to(_positions(cache.shape, axis), cache.shape)
    if starts is not None:
        source = source - along(starts, 0, cache.ndim)
    if mode == "circular":
        source = source % cache.shape[axis]
    written = (source >= 0) & (source < update.shape[axis])
    return ts.where(written, ts.take_along_axis(update, source, axis=axis), cache)


@lowers("ReverseSequence")
def reverse_sequence(x: Array, lengths: Array, *, batch_axis: int = 1, time_axis: int = 0) -> Array:
    time, lengths = _positions(x.shape, time_axis), along(lengths, batch_axis, x.ndim)
    source = ts.where(time < lengths, lengths - 1 - time, time)
    return ts.take_along_axis(x, ts.broadcast_to(source, x.shape), axis=time_axis)


def _count_nonzero(x: Tensor) -> Tensor:
    return namespace(x).sum(x != 0)


@lowers("NonZero", prelude=_count_nonzero)
def nonzero(count: Value, x: Tensor) -> Tensor:
    if is_known(x):
        return np.stack(np.nonzero(x if x.ndim else x[None]))[: x.ndim]
    places = _chosen(count, x.reshape(-1) != 0)
    return as_int64(ts.stack(ts.unravel_index(places, x.shape or (1,)))[: x.ndim])


def _chosen(count: Value, mask: Array) -> Array:
    """The places at which a vector holds, from their number."""
    if type(count) is Array and count._node.abstract and count._node.source is not None:
        leave_trace("the size of its result depends on the data")  # however small the inputs behind it are
    return ts.searchsorted(ts.cumsum(mask), ts.arange(size_of(count)), side="right")


def _count_kept(x: Value, condition: Tensor, *, axis: int | None = None) -> Tensor:
    return _count_nonzero(condition[: x.size if axis is None else x.shape[axis]])


@lowers("Compress", prelude=_count_kept)
def compress(count: Value, x: Array, condition: Array, *, axis: int | None = None) -> Array:
    if axis is None:
        x, axis = x.reshape(-1), 0
    return ts.take(x, _chosen(count, condition[: x.shape[axis]]), axis=axis)


@lowers("TopK")
def top_k(x: Array, k: Number, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Array, ...]:
    values, indices = ts.top_k(x, k, axis=axis, largest=bool(largest))
    return values, as_int64(indices)


@lowers("Unique")
def unique(x: Array, *, axis: int | None = None, sorted: int = 1) -> tuple[Array, ...]:
    if axis is None:
        x, axis = x.reshape(-1), 0
    _, first, inverse, counts = ts.unique(x, True, True, True, axis=None if x.ndim == 1 else axis)
    found(first.size)
    if not sorted:
        order = ts.argsort(first)
        first, inverse, counts = first[order], ts.argsort(order)[inverse], counts[order]
    return ts.take(x, first, axis=axis), *map(as_int64, (first, inverse, counts))
