"""Kernels that rearrange elements."""

from itertools import accumulate, chain, repeat
from typing import Any, Literal

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.shared import shapes
from twinshade.shared.errors import ArgumentError, ShapeError
from twinshade.tfjs.conventions import check_rank, stored
from twinshade.tfjs.signatures import Integers, Kernels, Pairs


def reshape(x: Array, *, shape: list[int]) -> Array:
    return ts.reshape(x, shape)


def expand_dims(input: Array, *, dim: int = 0) -> Array:
    return ts.expand_dims(input, axis=dim)


def transpose(x: Array, *, perm: list[int] | None = None) -> Array:
    return ts.transpose(x, perm)


def reverse(x: Array, *, dims: Integers | None = None) -> Array:
    return ts.flip(x, axis=dims)


def tile(x: Array, *, reps: list[int]) -> Array:
    if len(reps) != x.ndim:
        raise ArgumentError(f"reps {reps} does not fit shape {x.shape}; give one number for each axis")
    return ts.tile(x, reps)


def concat(*arrays: Array, axis: int = 0) -> Array:
    return ts.concat(arrays, axis=axis)


def pack(*arrays: Array, axis: int = 0) -> Array:
    return ts.stack(arrays, axis=axis)


def unpack(value: Array, *, axis: int = 0) -> list[Array]:
    return list(ts.unstack(value, axis=axis))


def split(x: Array, *, num_or_size_splits: Integers, axis: int = 0) -> list[Array]:
    """One of the sizes may be -1, for what the others leave."""
    if isinstance(num_or_size_splits, int):
        return list(ts.split(x, num_or_size_splits, axis=axis))
    length = x.shape[shapes.normal_axis("split", axis, x.ndim)]
    rest = length - sum(n for n in num_or_size_splits if n != -1)
    sizes = [rest if n == -1 else n for n in num_or_size_splits]
    if not sizes or min(sizes) < 0 or sum(sizes) != length or num_or_size_splits.count(-1) > 1:
        raise ShapeError(f"cannot split {length} into {num_or_size_splits}; give sizes of that sum, at most one as -1")
    return list(ts.split(x, list(accumulate(sizes[:-1])), axis=axis))


def slice_(x: Array, *, begin: Integers, size: Integers = -1) -> Array:
    """`begin` and `size` may stop short of the last axis. A size of -1 reaches to the end."""
    starts, counts = shapes.integers("slice", "begin", begin), shapes.integers("slice", "size", size)
    key = [
        slice(start, n if count == -1 else start + count)
        for n, start, count in zip(x.shape, chain(starts, repeat(0)), chain(counts, repeat(-1)), strict=False)
    ]
    fits = all(0 <= part.start <= part.stop <= n for part, n in zip(key, x.shape, strict=True))
    if not fits or max(len(starts), len(counts)) > x.ndim:
        raise ShapeError(f"begin {begin} and size {size} reach outside shape {x.shape}; keep the slice within it")
    return x[tuple(key)]


def strided_slice(
    x: Array,
    *,
    begin: list[int],
    end: list[int],
    strides: list[int] | None = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Array:
    """The attributes spell a Python index, whose item `n` is described by bit `n` of each mask."""
    steps = [1] * len(begin) if strides is None else strides
    if min(len(begin), len(end)) < len(steps):
        raise ArgumentError(f"begin {begin} and end {end} are too short; give each a number for each of {steps}")

    def item(n: int) -> Any:
        bit = 1 << n
        if ellipsis_mask & bit:
            return ...
        if new_axis_mask & bit:
            return None
        if shrink_axis_mask & bit:
            return begin[n]
        return slice(None if begin_mask & bit else begin[n], None if end_mask & bit else end[n], steps[n])

    return x[tuple(item(n) for n in range(len(steps)))]


def pad(x: Array, *, paddings: Pairs, constant_value: float = 0) -> Array:
    return ts.pad(x, paddings, constant_values=stored(constant_value, x.dtype))


def mirror_pad(x: Array, *, paddings: Pairs, mode: Literal["reflect", "symmetric"]) -> Array:
    return ts.pad(x, paddings, mode=mode)


def space_to_batch(x: Array, *, block_shape: list[int], paddings: Pairs) -> Array:
    return ts.nn.space_to_batch_nd(x, block_shape, paddings)


def batch_to_space(x: Array, *, block_shape: list[int], crops: Pairs) -> Array:
    return ts.nn.batch_to_space_nd(x, block_shape, crops)


def depth_to_space(x: Array, *, block_size: int, data_format: Literal["NHWC", "NCHW"] = "NHWC") -> Array:
    return ts.nn.depth_to_space(x, block_size, channels_first=data_format == "NCHW")


def broadcast_args(s0: Array, s1: Array) -> Array:
    """The shape that two shapes broadcast to. It stays on the device, so sizes that clash give -1."""
    check_rank(1, s0=s0, s1=s1)
    a, b = (ts.pad(s, (max(s0.size, s1.size) - s.size, 0), constant_values=1) for s in (s0, s1))
    return ts.where(a == 1, b, ts.where((b == 1) | (a == b), a, -1))


KERNELS: Kernels = {
    "BatchToSpaceND": batch_to_space,
    "BroadcastArgs": broadcast_args,
    "Concat": concat,
    "DepthToSpace": depth_to_space,
    "ExpandDims": expand_dims,
    "MirrorPad": mirror_pad,
    "Pack": pack,
    "PadV2": pad,
    "Reshape": reshape,
    "Reverse": reverse,
    "Slice": slice_,
    "SpaceToBatchND": space_to_batch,
    "SplitV": split,
    "StridedSlice": strided_slice,
    "Tile": tile,
    "Transpose": transpose,
    "Unpack": unpack,
}
