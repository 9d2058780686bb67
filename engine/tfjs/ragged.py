"""Ragged tensors: flat values, and for each ragged axis the *splits* at which its rows start and end.

The sizes of the results depend on the data, so totals and checks are read back. The values stay on the device.
"""

from math import prod
from typing import Literal

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.shared import shapes
from twinshade.shared.errors import ArgumentError, LimitError, ShapeError
from twinshade.tfjs.conventions import check_integers, check_range, check_rank, check_sorted, require
from twinshade.tfjs.signatures import Kernels

Partition = Literal["FIRST_DIM_SIZE", "ROW_SPLITS", "VALUE_ROWIDS"]


def ragged_range(starts: Array, limits: Array, deltas: Array) -> tuple[Array, Array]:
    starts, limits, deltas = ts.broadcast_arrays(*map(ts.atleast_1d, (starts, limits, deltas)))
    check_rank(1, starts=starts)
    require(deltas != 0, "a delta is 0; give nonzero steps")
    splits, rows, places = _lay_out(ts.maximum(-((starts - limits) // deltas), 0))
    return splits, ts.astype(starts[rows] + ts.astype(places, deltas.dtype) * deltas[rows], starts.dtype)


def ragged_gather(
    params_nested_splits: list[Array],
    params_dense_values: Array,
    indices: Array,
    *,
    output_ragged_rank: int | None = None,
) -> list[Array]:
    """The splits of each ragged axis, then the values. `output_ragged_rank` follows from the inputs."""
    check_integers(indices=indices)
    outputs = [ts.arange(prod(indices.shape[:axis]) + 1) * indices.shape[axis] for axis in range(1, indices.ndim)]
    chosen = ts.reshape(indices, (indices.size,))
    for splits in params_nested_splits:
        _check_partition("ROW_SPLITS", splits)
        check_range("an index or a split", chosen, splits.size - 1)
        starts, ends = _bounds("ROW_SPLITS", splits, chosen)
        new_splits, rows, places = _lay_out(ends - starts)
        outputs.append(new_splits)
        chosen = starts[rows] + places
    check_range("a split", chosen, len(params_dense_values))
    # A lone index picks one row, so that row's own axis is not ragged.
    return [*(outputs if indices.ndim else outputs[1:]), params_dense_values[chosen]]


def ragged_to_dense(
    shape: Array,
    values: Array,
    default_value: Array,
    row_partition_tensors: list[Array],
    *,
    row_partition_types: list[Partition],
) -> Array:
    """Rows are cut or filled to `shape`, in which -1 stands for the longest. A lone -1 means that on every axis."""
    count, levels = _levels(row_partition_types, row_partition_tensors)
    rank, inner = len(levels) + values.ndim, values.shape[1:]
    sizes = shapes.integers("ragged", "shape", shape.tolist(), rank, least=-1)
    if any(wanted not in (-1, n) for wanted, n in zip(sizes[len(levels) + 1 :], inner, strict=False)):
        raise ShapeError(f"shape {sizes} does not fit values of shape {values.shape}; end it with {inner}")
    # Each cell of the result follows its row down through the levels, to the value that it shows, if any.
    chosen = ts.arange(count if sizes[0] == -1 else sizes[0])
    is_present = chosen < count
    for (kind, partition), size in zip(levels, sizes[1:], strict=False):
        starts, ends = _bounds(kind, partition, ts.where(is_present, chosen, 0))
        chosen = starts[..., None] + ts.arange(_longest(kind, partition) if size == -1 else size)
        is_present = is_present[..., None] & (chosen < ends[..., None])
    require(~is_present | (chosen < len(values)), f"the rows reach past the {len(values)} values; check the partitions")
    filler = ts.broadcast_to(ts.astype(default_value, values.dtype), (1, *inner))
    return ts.concat([values, filler])[ts.where(is_present, chosen, len(values))]


def _levels(kinds: list[Partition], partitions: list[Array]) -> tuple[int, list[tuple[Partition, Array]]]:
    """The number of outermost rows, and the partition of each ragged axis."""
    if len(kinds) != len(partitions) or kinds[0] == "VALUE_ROWIDS" or "FIRST_DIM_SIZE" in kinds[1:]:
        raise ArgumentError(
            f"rowPartitionTypes {kinds} does not describe {len(partitions)} tensors; give a type for each, "
            "starting with ROW_SPLITS or with the only FIRST_DIM_SIZE"
        )
    levels = [level for level in zip(kinds, partitions, strict=True) if level[0] != "FIRST_DIM_SIZE"]
    for level in levels:
        _check_partition(*level)
    return partitions[0].size - 1 if kinds[0] == "ROW_SPLITS" else int(partitions[0]), levels


def _bounds(kind: Partition, partition: Array, rows: Array) -> tuple[Array, Array]:
    """Where each of some rows starts and ends. A row past the last is empty."""
    if kind == "VALUE_ROWIDS":
        return ts.searchsorted(partition, rows), ts.searchsorted(partition, rows, side="right")
    last = partition.size - 1
    return partition[ts.minimum(rows, last)], partition[ts.minimum(rows + 1, last)]


def _longest(kind: Partition, partition: Array) -> int:
    starts, ends = _bounds(kind, partition, partition if kind == "VALUE_ROWIDS" else ts.arange(partition.size))
    return int(ts.max(ends - starts)) if partition.size else 0


def _lay_out(lengths: Array) -> tuple[Array, Array, Array]:
    """The splits of rows of these lengths, and for each of their elements its row and its place in that."""
    total = float(ts.sum(lengths, dtype=ts.float32))  # as a float, which does not wrap
    if not total <= shapes.MAX_ELEMENTS:
        raise LimitError(f"the rows hold {total:.3g} elements, past the limit of {shapes.MAX_ELEMENTS:,}; use fewer")
    splits = ts.cumulative_sum(ts.astype(lengths, ts.int32), include_initial=True)
    elements = ts.arange(int(splits[-1]))
    rows = ts.searchsorted(splits, elements, side="right") - 1
    return splits, rows, elements - splits[rows]


def _check_partition(kind: Partition, partition: Array) -> None:
    check_rank(1, **{kind: partition})
    check_integers(**{kind: partition})
    if kind == "ROW_SPLITS" and not partition.size:
        raise ShapeError("the splits are empty; give at least the first, 0")
    check_sorted(kind, partition)


KERNELS: Kernels = {
    "RaggedGather": ragged_gather,
    "RaggedRange": ragged_range,
    "RaggedTensorToTensor": ragged_to_dense,
}
