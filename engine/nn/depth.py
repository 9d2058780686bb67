"""Moves between channels and blocks of space. They are views."""

from twinshade import functions as xp
from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.nn.arguments import from_channels_last, to_channels_last
from twinshade.shared import shapes
from twinshade.shared.errors import ShapeError


def depth_to_space(x: ArrayLike, block_size: int, *, order: str = "dcr", channels_first: bool = False) -> Array:
    """Spreads channels over blocks of `block_size` cells a side, over any number of spatial axes.

    In "dcr" order (TensorFlow's) the channels are read as (*block, depth), and in "crd" order (PyTorch's
    `pixel_shuffle`) as (depth, *block).

    >>> ts.nn.depth_to_space([[[[1, 2, 3, 4]]]], 2)[0, :, :, 0].tolist()
    [[1, 2], [3, 4]]
    """
    x, side, axes = _arguments("depth_to_space", x, block_size, order, channels_first)
    batch, *space, channels = x.shape
    block = [side] * len(space)
    depth, rest = divmod(channels, side ** len(space))
    if rest:
        raise ShapeError(
            f"depth_to_space: {channels} channels do not fill blocks of {tuple(block)}; "
            f"give a multiple of {side ** len(space)}"
        )
    deep = xp.reshape(x, (batch, *space, *((*block, depth) if order == "dcr" else (depth, *block))))
    wide = xp.reshape(xp.permute_dims(deep, axes), (batch, *(n * side for n in space), depth))
    return from_channels_last(wide, channels_first)


def space_to_depth(x: ArrayLike, block_size: int, *, order: str = "dcr", channels_first: bool = False) -> Array:
    """The inverse of `depth_to_space`.

    >>> ts.nn.space_to_depth([[[[1], [2]], [[3], [4]]]], 2).tolist()
    [[[[1, 2, 3, 4]]]]
    """
    x, side, axes = _arguments("space_to_depth", x, block_size, order, channels_first)
    batch, *space, depth = x.shape
    if any(n % side for n in space):
        raise ShapeError(f"space_to_depth: {tuple(space)} does not split into blocks of {side}; pad or crop it first")
    wide = xp.reshape(x, (batch, *(part for n in space for part in (n // side, side)), depth))
    deep = xp.permute_dims(wide, tuple(axes.index(axis) for axis in range(wide.ndim)))
    shape = (batch, *(n // side for n in space), depth * side ** len(space))
    return from_channels_last(xp.reshape(deep, shape), channels_first)


def _arguments(op: str, x: ArrayLike, side: int, order: str, channels_first: bool) -> tuple[Array, int, shapes.Shape]:
    """The input, the block's side, and the permutation that puts each block axis after its spatial axis."""
    x = to_channels_last(op, as_array(x, op), channels_first)
    rank = x.ndim - 2
    is_depth_last = shapes.option(op, "order", order, ("dcr", "crd")) == "dcr"
    distance, depth = (rank, 2 * rank + 1) if is_depth_last else (rank + 1, rank + 1)
    pairs = (axis for space in range(1, rank + 1) for axis in (space, space + distance))
    return x, shapes.integer(op, "block_size", side, least=1), (0, *pairs, depth)
