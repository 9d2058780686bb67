"""Ops that ask about shapes, or rearrange elements without looking at them."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from math import prod

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.arithmetic import namespace, placed
from twinshade.importers.onnx.lowering import Count, Ints, Sizes, Tensor, lowers
from twinshade.importers.sized import tensor_of
from twinshade.importers.values import Value, is_too_wide, known
from twinshade.shared.errors import ShapeError
from twinshade.shared.shapes import broadcast, ceil_div, normal_axes, normal_axis


def part(x: Tensor, axis: int, start: int | None, stop: int | None) -> Tensor:
    return x[(slice(None),) * normal_axis("slice", axis, x.ndim) + (slice(start, stop),)]


def along(x: Tensor, axis: int, rank: int) -> Tensor:
    """A vector shaped to broadcast along one axis of an array of this rank."""
    return x.reshape((-1,) + (1,) * (rank - 1 - normal_axis("the node", axis, rank)))


def distinct_axes(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    """An axis that a node names twice counts once."""
    return tuple(sorted({normal_axis("the node", axis, rank) for axis in axes}))


@lowers("Shape")
def shape_of(x: Value, *, start: int = 0, end: int | None = None) -> Value:
    sizes = x.shape[start:end]
    return tensor_of(sizes, [len(sizes)], np.int64)


@lowers("Size")
def size_of(x: Value) -> Value:
    return tensor_of([x.size], (), np.int64)


@lowers("Reshape")
def reshape(x: Tensor, shape: Sizes, *, allowzero: int = 0) -> Tensor:
    return x.reshape(tuple(n if n or allowzero else x.shape[axis] for axis, n in enumerate(shape)))


@lowers("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    return x.reshape((prod(x.shape[:axis]), prod(x.shape[axis:])))


@lowers("Squeeze")
def squeeze(x: Tensor, axes: Ints | None = None) -> Tensor:
    axes = axes or [axis for axis, n in enumerate(x.shape) if n == 1]
    return namespace(x).squeeze(x, axis=distinct_axes(axes, x.ndim))


@lowers("Unsqueeze")
def unsqueeze(x: Tensor, axes: Ints) -> Tensor:
    return namespace(x).expand_dims(x, axis=tuple(axes))


@lowers("Transpose")
def transpose(x: Tensor, *, perm: Ints = ()) -> Tensor:
    return namespace(x).permute_dims(x, tuple(perm or reversed(range(x.ndim))))


@lowers("Expand")
def expand(x: Value, shape: Sizes) -> Tensor:
    shape = broadcast("Expand", x.shape, tuple(shape))
    xp = namespace(x, shape=shape)
    return xp.broadcast_to(placed(xp, x), shape)


@lowers("Tile")
def tile(x: Value, repeats: Sizes) -> Tensor:
    xp = namespace(x, shape=[n * count for n, count in zip(x.shape, repeats, strict=True)])
    return xp.tile(placed(xp, x), tuple(repeats))


@lowers("Concat")
def concat(*inputs: Tensor, axis: int) -> Tensor:
    # Exporters join empty tensors, such as a cache that is yet to be filled, whatever their other sizes.
    return namespace(*inputs).concat(
        [x for x in inputs if x.size] if any(x.size for x in inputs) else inputs, axis=axis
    )


@lowers("Split")
def split(
    x: Tensor, split: Sizes | None = None, *, axis: int = 0, num_outputs: int = 0, outputs: Sequence[str]
) -> tuple[Tensor, ...]:
    length = x.shape[axis]
    if split and (sum(split) != length or any(n < 0 for n in split)):
        raise ShapeError(f"the sizes {list(split)} do not divide up an axis of length {length}")
    sizes = split or [ceil_div(length, len(outputs)) for _ in outputs]
    return tuple(part(x, axis, end - n, end) for n, end in zip(sizes, accumulate(sizes), strict=True))


@lowers("Slice")
def slice_(x: Tensor, starts: Sizes, ends: Sizes, axes: Ints | None = None, steps: Ints | None = None) -> Tensor:
    index = [slice(None)] * x.ndim
    axes = normal_axes("Slice", axes or range(len(starts)), x.ndim)
    for axis, start, end, step in zip(axes, starts, ends, steps or [1] * len(starts), strict=True):
        # Unlike Python's, a backward slice that starts before the axis keeps the first element.
        index[axis] = slice(max(start, -x.shape[axis]), end, step)
    return x[tuple(index)]


@lowers("Pad", mode=("constant", "reflect", "edge", "wrap"))
def pad(x: Tensor, pads: Sizes, value: Value = None, axes: Ints | None = None, *, mode: str = "constant") -> Tensor:
    widths = [(0, 0)] * x.ndim
    axes = normal_axes("Pad", axes, x.ndim)
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        if before < 0 or after < 0:
            length = x.shape[axis] + before + after
            x = part(x, axis, max(-before, 0), max(x.shape[axis] + min(after, 0), 0))
            added = length - x.shape[axis]  # less than asked, if one end crops into the other's padding
            before, after = (0, added) if before < 0 else (added, 0)
        widths[axis] = before, after
    if not any(map(any, widths)):
        return x
    fill = np.array(value or 0, x.dtype) if value is None or isinstance(value, float) else value
    xp = namespace(x, fill, shape=[n + sum(width) for n, width in zip(x.shape, widths, strict=True)])
    options = {"constant_values": placed(xp, fill.reshape(()))} if mode == "constant" else {}
    x = known(x).astype(fill.dtype) if is_too_wide(fill) else placed(xp, x)
    return xp.pad(x, widths, mode, **options)


@lowers("Trilu", "com.microsoft.Trilu")
def triangle(x: Array, k: Count = 0, *, upper: int = 1) -> Array:
    return (ts.triu if upper else ts.tril)(x, k=k)


@lowers("DepthToSpace", mode=("DCR", "CRD"))
def depth_to_space(x: Array, *, blocksize: int, mode: str = "DCR") -> Array:
    return ts.nn.depth_to_space(x, blocksize, order=mode.lower(), channels_first=True)


@lowers("SpaceToDepth", mode=("DCR", "CRD"))
def space_to_depth(x: Array, *, blocksize: int, mode: str = "DCR") -> Array:
    return ts.nn.space_to_depth(x, blocksize, order=mode.lower(), channels_first=True)
