"""Sparse tensors: a row of indices for each value, and a dense shape. Shapes and checks are read back."""

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.shared import shapes
from twinshade.shared.errors import ShapeError
from twinshade.tfjs.conventions import check_integers, check_range, check_rank, check_sorted
from twinshade.tfjs.signatures import Kernels


def fill_empty_rows(indices: Array, values: Array, dense_shape: Array, default_value: Array) -> list[Array]:
    """The indices and values, sorted by row; which rows were empty; and where each given value went."""
    _check_layout(indices, dense_shape)
    check_rank(0, defaultValue=default_value)
    if values.shape != indices.shape[:1] or not dense_shape.size:
        raise ShapeError(f"values {values.shape} do not fit indices {indices.shape}; give (n,) and (n, rank)")
    count = shapes.integer("sparse", "the number of rows", dense_shape.tolist()[0], least=0)
    check_range("a row", indices[:, 0], count)
    is_empty = ts.segment_sum(ts.ones_like(indices[:, 0]), indices[:, 0], count) == 0
    (added,) = ts.nonzero(is_empty)
    all_indices = ts.concat([indices, ts.pad(added[:, None], [(0, 0), (0, dense_shape.size - 1)])])
    all_values = ts.concat([values, ts.broadcast_to(ts.astype(default_value, values.dtype), added.shape)])
    order = ts.argsort(all_indices[:, 0], stable=True)
    return [all_indices[order], all_values[order], is_empty, ts.argsort(order)[: values.size]]


def reshape(input_indices: Array, input_shape: Array, new_shape: Array) -> tuple[Array, Array]:
    _check_layout(input_indices, input_shape)
    dense = ts.broadcast_to(False, input_shape.tolist())  # never computed: it settles a -1 and checks the sizes
    shape = ts.reshape(dense, new_shape.tolist()).shape
    old_strides, strides, sizes = (
        ts.asarray(numbers, dtype=ts.int32) for numbers in (shapes.strides(dense.shape), shapes.strides(shape), shape)
    )
    return ts.sum(input_indices * old_strides, axis=1, keepdims=True) // strides % sizes, sizes


def segment_sum(data: Array, indices: Array, segment_ids: Array) -> Array:
    """Sums of chosen rows, in as many segments as the last of the sorted ids implies."""
    check_rank(1, indices=indices, segmentIds=segment_ids)
    check_integers(indices=indices, segmentIds=segment_ids)
    check_range("an index", indices, len(data))
    check_sorted("segmentIds", segment_ids)
    return ts.segment_sum(data[indices], segment_ids, int(segment_ids[-1]) + 1 if segment_ids.size else 0)


def segment_mean(data: Array, indices: Array, segment_ids: Array) -> Array:
    """A mean of integers is truncated, and that of an empty segment is 0."""
    totals = segment_sum(data, indices, segment_ids)
    ones = ts.ones((segment_ids.size, *[1] * (data.ndim - 1)), dtype=totals.dtype)
    counts = ts.maximum(ts.segment_sum(ones, segment_ids, len(totals)), 1)
    return totals / counts if totals.dtype.kind == "f" else (totals - ts.fmod(totals, counts)) // counts


def _check_layout(indices: Array, dense_shape: Array) -> None:
    check_integers(indices=indices, shape=dense_shape)
    if indices.ndim != 2 or indices.shape[1:] != dense_shape.shape:
        raise ShapeError(
            f"indices {indices.shape} do not fit a shape of {dense_shape.shape}; give (n, rank) and (rank,)"
        )


KERNELS: Kernels = {
    "SparseFillEmptyRows": fill_empty_rows,
    "SparseReshape": reshape,
    "SparseSegmentMean": segment_mean,
    "SparseSegmentSum": segment_sum,
}
