"""Moves between the spatial axes and the batch."""

from collections.abc import Sequence
from math import prod
from typing import Any

from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.gradients import gradient
from twinshade.core.ops import apply
from twinshade.functions.padding import as_widths
from twinshade.shared import shapes
from twinshade.shared.errors import ShapeError
from twinshade.shared.ops import padding as ops
from twinshade.shared.shapes import Shape


def _block(op: str, x: Array, block_shape: Sequence[int]) -> Shape:
    block = shapes.integers(op, "block_shape", block_shape, least=1)
    if x.ndim <= len(block):
        raise ShapeError(f"{op}: block_shape {block} needs a batch axis and {len(block)} more, not shape {x.shape}")
    return block


def space_to_batch_nd(x: ArrayLike, block_shape: Sequence[int], paddings: Any) -> Array:
    """Pad the axes after the first with zeros, and move each place within a block to a batch of its own.

    >>> np.asarray(ts.nn.space_to_batch_nd([[1, 2, 3]], [2], [(0, 1)])).tolist()
    [[1, 3], [2, 0]]
    """
    op = "space_to_batch_nd"
    x = as_array(x, op)
    block = _block(op, x, block_shape)
    widths = as_widths(op, "paddings", paddings, len(block))
    space = ops.padded_shape(x.shape[1 : len(block) + 1], widths)
    if any(n % size for n, size in zip(space, block, strict=True)):
        raise ShapeError(f"{op}: the padded sizes {space} are not multiples of block_shape {block}; pad them further")
    return apply(ops.space_to_batch_nd, x, block, widths)


def batch_to_space_nd(x: ArrayLike, block_shape: Sequence[int], crops: Any) -> Array:
    """The inverse of `space_to_batch_nd`: interleave batches into blocks, and crop the result.

    >>> np.asarray(ts.nn.batch_to_space_nd([[1, 3], [2, 0]], [2], [(0, 1)])).tolist()
    [[1, 2, 3]]
    """
    op = "batch_to_space_nd"
    x = as_array(x, op)
    block = _block(op, x, block_shape)
    widths = as_widths(op, "crops", crops, len(block))
    if x.shape[0] % prod(block):
        raise ShapeError(
            f"{op}: a batch of {x.shape[0]} does not fill blocks of {block}; use a multiple of {prod(block)}"
        )
    space = tuple(n * size for n, size in zip(x.shape[1:], block, strict=False))
    if any(sum(pair) > n for pair, n in zip(widths, space, strict=True)):
        raise ShapeError(f"{op}: crops {widths} are more than the sizes {space}; crop less")
    return apply(ops.batch_to_space_nd, x, block, widths)


gradient(ops.space_to_batch_nd)(lambda g, y, x, block, paddings: batch_to_space_nd(g, block, paddings))
gradient(ops.batch_to_space_nd)(lambda g, y, x, block, crops: space_to_batch_nd(g, block, crops))
