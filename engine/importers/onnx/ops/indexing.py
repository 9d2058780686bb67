"""Ops that read or write at positions that are data, and those that find such positions."""

from collections.abc import Sequence

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.onnx.lowering import Number, Tensor, lowers, namespace, placed
from twinshade.importers.onnx.ops.movement import along
from twinshade.importers.values import Value
from twinshade.shared.shapes import normal_axis

_MODES = {"none": "set", "add": "add", "mul": "multiply", "max": "max", "min": "min", "mean": "add"}


def _positions(shape: Sequence[int], axis: int) -> Array:
    return along(ts.arange(shape[axis]), axis, len(shape))


@lowers("Gather")
def gather(x: Value, indices: Value, *, axis: int = 0) -> Tensor:
    axis = normal_axis("Gather", axis, x.ndim)
    xp = namespace(x, indices, shape=x.shape[:axis] + indices.shape + x.shape[axis + 1 :])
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
    wide = np.float32 if x.dtype.kind == "f" else np.uint32 if x.dtype == np.uint32 else np.int32
    total = ts.scatter_nd(ts.astype(x, wide), indices, updates, "add")
    count = ts.scatter_nd(ts.ones_like(total), indices, 1, "add")
    return ts.astype(total / count if x.dtype.kind == "f" else total // count, x.dtype)


@lowers("ScatterElements", "Scatter", reduction=_MODES)
def scatter_elements(x: Array, indices: Array, updates: Array, *, axis: int = 0, reduction: str = "none") -> Array:
    if reduction != "mean" and np.array_equal(np.delete(x.shape, axis), np.delete(indices.shape, axis)):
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


@lowers("NonZero")
def nonzero(x: Tensor) -> Tensor:
    xp = namespace(x)
    return xp.stack(xp.nonzero(x if x.ndim else x[None]))[: x.ndim]


@lowers("Compress")
def compress(x: Array, condition: Array, *, axis: int | None = None) -> Array:
    if axis is None:
        x, axis = x.reshape(-1), 0
    return ts.take(x, ts.nonzero(condition[: x.shape[axis]])[0], axis=axis)


@lowers("TopK")
def top_k(x: Array, k: Number, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Array, ...]:
    return tuple(ts.top_k(x, k, axis=axis, largest=bool(largest)))


@lowers("Unique")
def unique(x: Array, *, axis: int | None = None, sorted: int = 1) -> tuple[Array, ...]:
    if axis is None:
        x, axis = x.reshape(-1), 0
    _, first, inverse, counts = ts.unique(x, True, True, True, axis=None if x.ndim == 1 else axis)
    if not sorted:
        order = ts.argsort(first)
        first, inverse, counts = first[order], ts.argsort(order)[inverse], counts[order]
    return ts.take(x, first, axis=axis), first, inverse, counts
