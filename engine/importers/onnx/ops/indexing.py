"""Ops that read or write at positions that are data, and those that find such positions."""

from collections.abc import Sequence
from math import prod

import numpy as np

import twinshade as ts
from twinshade.arrays import Array
from twinshade.importers.onnx.lowering import Number, Tensor, lowers, namespace, placed
from twinshade.importers.onnx.ops.movement import along
from twinshade.importers.program import Value, is_known
from twinshade.shared.errors import IndexingError
from twinshade.shared.shapes import normal_axis

_REDUCTIONS = ("none", "add", "mul", "max", "min", "mean")


def _from_start(indices: Array, length: int) -> Array:
    return ts.where(indices < 0, indices + length, indices)


def _row_numbers(indices: Sequence[Array], shape: Sequence[int]) -> Array:
    """Indices into leading axes of these sizes, as indices into their product."""
    number = _from_start(indices[0], shape[0])
    for index, length in zip(indices[1:], shape[1:], strict=True):
        number = number * length + _from_start(index, length)
    return number


def _positions(shape: Sequence[int], axis: int) -> Array:
    return along(ts.arange(shape[axis]), axis, len(shape))


@lowers("Gather")
def gather(x: Value, indices: Value, *, axis: int = 0) -> Tensor:
    axis = normal_axis("Gather", axis, x.ndim)
    if is_known(indices) and indices.size and not -x.shape[axis] <= indices.min() <= indices.max() < x.shape[axis]:
        raise IndexingError(f"indices from {indices.min()} to {indices.max()} do not fit axis {axis} of {x.shape}")
    xp = namespace(x, indices, shape=x.shape[:axis] + indices.shape + x.shape[axis + 1 :])
    return xp.take(placed(xp, x), placed(xp, indices), axis=axis)


@lowers("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = normal_axis("GatherElements", axis, x.ndim)
    x = x[tuple(slice(None if other == axis else n) for other, n in enumerate(indices.shape))]
    return namespace(x, indices).take_along_axis(x, indices, axis=axis)


@lowers("GatherND")
def gather_nd(x: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    index = [*(_positions(indices.shape[:-1], axis) for axis in range(batch_dims)), *ts.unstack(indices, axis=-1)]
    rows = x.reshape((prod(x.shape[: len(index)]), *x.shape[len(index) :]))
    return ts.take(rows, _row_numbers(index, x.shape[: len(index)]), axis=0)


def scatter(x: Array, index: Sequence[Array], updates: Array, reduction: str = "none") -> Array:
    """`x` with `updates` at the indices of its leading axes."""
    leading, row = x.shape[: len(index)], x.shape[len(index) :]
    numbers = _row_numbers(index, leading).reshape(-1)
    rows, updates = x.reshape((prod(leading), *row)), updates.reshape((numbers.size, *row))
    mode = {"none": "set", "mul": "multiply", "mean": "add"}.get(reduction, reduction)
    if reduction != "mean":
        return ts.scatter(rows, numbers, updates, mode=mode).reshape(x.shape)
    wide = np.float32 if x.dtype.kind == "f" else np.uint32 if x.dtype == np.uint32 else np.int32
    total = ts.scatter(ts.astype(rows, wide), numbers, ts.astype(updates, wide), mode=mode)
    count = along(1 + ts.bincount(numbers, length=len(rows)), 0, rows.ndim).astype(wide)
    return ts.astype(total / count if x.dtype.kind == "f" else total // count, x.dtype).reshape(x.shape)


@lowers("ScatterElements", "Scatter", reduction=_REDUCTIONS)
def scatter_elements(x: Array, indices: Array, updates: Array, *, axis: int = 0, reduction: str = "none") -> Array:
    index = [_positions(indices.shape, other) for other in range(x.ndim)]
    index[axis] = indices
    return scatter(x, index, updates, reduction)


@lowers("ScatterND", reduction=_REDUCTIONS)
def scatter_nd(x: Array, indices: Array, updates: Array, *, reduction: str = "none") -> Array:
    return scatter(x, ts.unstack(indices, axis=-1), updates, reduction)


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
    return ts.take(x.reshape(-1) if axis is None else x, ts.nonzero(condition)[0], axis=axis or 0)


@lowers("TopK")
def top_k(x: Array, k: Number, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Array, ...]:
    return tuple(ts.top_k(x, k, axis=axis, mode="largest" if largest else "smallest"))


@lowers("Unique")
def unique(x: Array, *, axis: int | None = None, sorted: int = 1) -> tuple[Array, ...]:
    if axis is None:
        x, axis = x.reshape(-1), 0
    keys = x if x.ndim == 1 else _ranks(ts.moveaxis(x, axis, 0).reshape((x.shape[axis], -1)))
    _, first, inverse, counts = ts.unique_all(keys)
    if not sorted:
        order = ts.argsort(first)
        first, inverse, counts = first[order], ts.argsort(order)[inverse], counts[order]
    return ts.take(x, first, axis=axis), first, inverse, counts


def _ranks(rows: Array) -> Array:
    """Numbers that order the rows as words are ordered, and are equal for equal rows."""
    order = ts.arange(len(rows))
    for column in reversed(ts.unstack(rows, axis=1)):
        order = order[ts.argsort(column[order], stable=True)]
    ordered = rows[order]
    differs = ts.any(ordered[1:] != ordered[:-1], axis=1)
    return ts.cumulative_sum(differs, include_initial=True)[ts.argsort(order)]
