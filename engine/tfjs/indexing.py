"""Kernels that gather, scatter, count, search and sort.

An index stays on the device, so one out of range follows `ts.take` and `ts.scatter_nd` and does not raise.
"""

from math import prod
from typing import Literal

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.shared import shapes
from twinshade.shared.errors import ShapeError
from twinshade.tfjs.conventions import check_integers
from twinshade.tfjs.signatures import Kernels


def gather(x: Array, indices: Array, *, axis: int = 0, batch_dims: int = 0) -> Array:
    """A negative `batch_dims` counts from the rank of `indices`."""
    if not batch_dims:
        return ts.take(x, indices, axis=axis)
    axis = shapes.normal_axis("gather", axis, x.ndim)
    count = batch_dims + indices.ndim if batch_dims < 0 else batch_dims
    if not 0 <= count <= axis or x.shape[:count] != indices.shape[:count]:
        raise ShapeError(
            f"batchDims {batch_dims} does not fit x of shape {x.shape} and indices of shape {indices.shape}; "
            f"they must share that many first axes, which come before axis {axis}"
        )
    batch, picks, inner = prod(x.shape[:count]), indices.shape[count:], x.shape[axis + 1 :]
    slices = ts.reshape(x, (batch, prod(x.shape[count:axis]), x.shape[axis], prod(inner)))
    found = ts.take_along_axis(slices, ts.reshape(indices, (batch, 1, prod(picks), 1)), axis=2)
    return ts.reshape(found, (*x.shape[:axis], *picks, *inner))


def scatter(indices: Array, updates: Array, *, shape: list[int]) -> Array:
    """Updates of one place add up."""
    return ts.scatter_nd(ts.zeros(shape, dtype=updates.dtype), _as_rows(indices), updates, mode="add")


def update(tensor: Array, indices: Array, updates: Array) -> Array:
    return ts.scatter_nd(tensor, _as_rows(indices), updates)


def sparse_to_dense(
    sparse_indices: Array, sparse_values: Array, default_value: Array, *, output_shape: list[int]
) -> Array:
    background = ts.broadcast_to(ts.astype(default_value, sparse_values.dtype), output_shape)
    return update(background, sparse_indices, sparse_values)


def _as_rows(indices: Array) -> Array:
    """A scalar or a vector holds indices into the first axis."""
    return indices if indices.ndim > 1 else ts.reshape(indices, (indices.size, 1))


def segment_sum(x: Array, segment_ids: Array, *, num_segments: int) -> Array:
    return ts.segment_sum(x, segment_ids, num_segments)


def bincount(x: Array, weights: Array, *, size: int) -> Array:
    return dense_bincount(ts.ravel(x), ts.ravel(weights), size=size)


def dense_bincount(x: Array, weights: Array, *, size: int, binary_output: bool = False) -> Array:
    """Counts for each row. Empty `weights` mean ones, and give only the dtype."""
    check_integers(x=x)
    if x.ndim not in (1, 2) or (weights.size and weights.shape != x.shape):
        raise ShapeError(
            f"x is {x.shape} and weights {weights.shape}; give rank 1 or 2, and the same shape or no weights"
        )
    bins = ts.zeros((*x.shape[:-1], size), dtype=weights.dtype)
    amounts = weights if weights.size and not binary_output else 1
    return ts.scatter_along_axis(bins, ts.where(x < 0, size, x), amounts, mode="set" if binary_output else "add")


def search_sorted(sorted_sequence: Array, values: Array, *, side: Literal["left", "right"] = "left") -> Array:
    return ts.searchsorted(sorted_sequence, values, side=side)


def top_k(x: Array, *, k: int = 1, sorted: bool = True) -> tuple[Array, Array]:
    """The results are sorted even where they need not be."""
    return ts.top_k(x, k)


def unique(x: Array, *, axis: int = 0) -> tuple[Array, Array]:
    """The distinct slices in order of first appearance, and which of them each slice is."""
    _, firsts, inverse = ts.unique(x, return_index=True, return_inverse=True, axis=axis)
    order = ts.argsort(firsts)
    return ts.take(x, firsts[order], axis=axis), ts.argsort(order)[ts.ravel(inverse)]


KERNELS: Kernels = {
    "Bincount": bincount,
    "DenseBincount": dense_bincount,
    "GatherNd": lambda params, indices: ts.gather_nd(params, indices),
    "GatherV2": gather,
    "ScatterNd": scatter,
    "SearchSorted": search_sorted,
    "SparseToDense": sparse_to_dense,
    "TensorScatterUpdate": update,
    "TopK": top_k,
    "Unique": unique,
    "UnsortedSegmentSum": segment_sum,
}
