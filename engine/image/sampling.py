"""Sampling images at given points, and the gradients that every warp shares."""

from collections.abc import Sequence
from math import prod

import numpy as np

from twinshade import functions as xp
from twinshade.core.arrays import Array, ArrayLike, as_array, asarray
from twinshade.core.gradients import gradient
from twinshade.core.ops import apply
from twinshade.functions.gathering import as_int32
from twinshade.functions.promotion import cast
from twinshade.nn.arguments import fits, from_channels_last, integer_array, real, to_channels_last, widened
from twinshade.shared import shapes
from twinshade.shared.dtypes import FLOAT32
from twinshade.shared.errors import ShapeError
from twinshade.shared.ops import sampling as ops
from twinshade.shared.ops.sampling import Sampler
from twinshade.shared.shapes import Shape

_ROUNDING = 2e-7  # how far past a box's edge float32 may put its last point


def grid_sample(
    images: ArrayLike,
    grid: ArrayLike,
    interpolation: str = "bilinear",
    padding_mode: str = "zeros",
    *,
    align_corners: bool = False,
    channels_first: bool = False,
) -> Array:
    """Reads (batch, *space, channels) images at the points of a (batch, *size, axes) grid, as PyTorch does.

    A point is (x, y), or (x, y, z) in a volume, with -1 and 1 at the image's edges, or with `align_corners` at
    its corner pixels' centres. `interpolation` is "nearest" (halves go to even), "bilinear" or "bicubic", and
    `padding_mode` is "zeros", "border" or "reflection".

    >>> ts.image.grid_sample([[[[2.0], [4.0]]]], [[[[0.0, 0.0]]]]).tolist()
    [[[[3.0]]]]
    """
    name = "grid_sample"
    borders = {"zeros": "constant", "border": "edge", "reflection": "reflect" if align_corners else "symmetric"}
    kind = shapes.option(name, "interpolation", interpolation, ("nearest", "bilinear", "bicubic"))
    border = borders[shapes.option(name, "padding_mode", padding_mode, borders)]
    sampler = Sampler("nearest_even" if kind == "nearest" else kind, border)
    images, fill = source(name, images, 0, sampler, channels_first=channels_first)
    grid, _ = widened(name, grid)
    batch, *space, _ = images.shape
    if grid.ndim < 2 or (grid.shape[0], grid.shape[-1]) != (batch, len(space)):
        raise ShapeError(f"{name}: a grid of shape {grid.shape} does not fit; give ({batch}, *size, {len(space)})")
    lengths, shifted = asarray(space, dtype=FLOAT32), xp.flip(grid, axis=-1) + 1
    points = shifted / 2 * (lengths - 1) if align_corners else (shifted * lengths - 1) / 2
    return from_channels_last(sample(images, points, fill, xp.arange(batch), sampler), channels_first)


def crop_and_resize(
    images: ArrayLike,
    boxes: ArrayLike,
    box_indices: ArrayLike,
    size: int | Sequence[int],
    interpolation: str = "bilinear",
    fill_value: ArrayLike = 0,
) -> Array:
    """Cuts boxes out of NHWC images and resizes each to `size`, as TensorFlow does.

    A box is (y1, x1, y2, x2), with 0 and 1 at the corner pixels' centres, and lies in the image that
    `box_indices` names. `interpolation` is "bilinear" or "nearest". Points outside the image, and boxes in an
    image that does not exist, give `fill_value`.

    >>> ts.image.crop_and_resize([[[[0.0], [4.0]]]], [[0, 0.5, 0, 1]], [0], (1, 3))[0, 0, :, 0].tolist()
    [2.0, 3.0, 4.0]
    """
    name = "crop_and_resize"
    sampler = Sampler(shapes.option(name, "interpolation", interpolation, ("bilinear", "nearest")), "edge")
    images, fill = source(name, images, fill_value, sampler, rank=2)
    boxes, owners = widened(name, boxes)[0], as_int32(integer_array(name, "box_indices", box_indices))
    if owners.ndim != 1 or boxes.shape != (owners.size, 4):
        raise ShapeError(f"{name}: boxes {boxes.shape} and box_indices {owners.shape} do not fit; give (n, 4) and (n,)")
    height, width = shapes.integers(name, "size", size, 2, least=1)
    shapes.check_size(name, (owners.size, height, width, images.shape[-1]))
    starts, ends = boxes[:, None, None, :2], boxes[:, None, None, 2:]
    steps = xp.where(xp.arange(2) == 0, _steps(height, boxes)[:, None, None], _steps(width, boxes)[:, None])
    fractions = starts + (ends - starts) * steps
    is_inside = (fractions >= -_ROUNDING) & (fractions <= 1 + _ROUNDING)
    exists = ((owners >= 0) & (owners < images.shape[0]))[:, None, None, None]
    points = fractions * (asarray(images.shape[1:3], dtype=FLOAT32) - 1)
    return xp.where(
        exists & is_inside[..., :1] & is_inside[..., 1:], sample(images, points, fill, owners, sampler), fill
    )


def _steps(count: int, boxes: Array) -> Array:
    """Even steps from 0 to 1, or the middle if there is only one."""
    return as_array(np.arange(count) / (count - 1) if count > 1 else [0.5], "crop_and_resize", boxes.dtype)


def source(
    op: str,
    images: ArrayLike,
    fill_value: ArrayLike,
    sampler: Sampler,
    rank: int | None = None,
    channels_first: bool = False,
) -> tuple[Array, Array]:
    """Channels-last images and their fill value, in the result's dtype: a float, unless pixels are only copied."""
    images = to_channels_last(op, real(op, images, inexact=sampler.width > 1)[0], channels_first, rank)
    if 0 in images.shape[1:-1] and sampler.border != "constant":
        raise ShapeError(f"{op}: images of shape {images.shape} have no edge to extend; give them a pixel")
    fill = cast(as_array(fill_value, op, images.dtype), images.dtype)
    if not fits(fill.shape, images.shape[-1:]):
        raise ShapeError(f"{op}: fill_value has shape {fill.shape}; give one value, or {images.shape[-1]}")
    return images, fill


def sample(images: Array, points: Array, fill: Array, owners: Array, sampler: Sampler) -> Array:
    """Pixel coordinates of (sets, *size, axes) give (sets, *size, channels), from the image that owns each set."""
    sets, *size, rank = points.shape
    listed = xp.reshape(points, (sets, prod(size), rank))
    values = apply(ops.sample, images, listed, fill, owners, sampler, (0,) * rank)
    return xp.reshape(values, (sets, *size, images.shape[-1]))


def _raised(orders: Shape) -> list[Shape]:
    """The orders of the derivative along each axis in turn."""
    return [tuple(order + (a == axis) for a, order in enumerate(orders)) for axis in range(len(orders))]


@gradient(ops.sample, 0)
def _images_gradient(
    g: Array, y: Array, images: Array, points: Array, fill: Array, owners: Array, sampler: Sampler, orders: Shape
) -> Array:
    *shape, channels = images.shape
    pixels = apply(ops.tap_pixels, points, owners, tuple(shape), sampler)
    shares = apply(ops.tap_weights, points, tuple(shape[1:]), sampler, orders)[..., None] * g[:, :, None]
    totals = xp.segment_sum(xp.reshape(shares, (pixels.size, channels)), xp.reshape(pixels, (-1,)), prod(shape))
    return xp.reshape(totals, images.shape)


@gradient(ops.sample, 1)
def _points_gradient(
    g: Array, y: Array, images: Array, points: Array, fill: Array, owners: Array, sampler: Sampler, orders: Shape
) -> Array | None:
    if sampler.width == 1:
        return None
    slopes = [apply(ops.sample, images, points, fill, owners, sampler, raised) for raised in _raised(orders)]
    return xp.stack([xp.sum(g * slope, axis=-1) for slope in slopes], axis=-1)


@gradient(ops.sample, 2)
def _fill_gradient(
    g: Array, y: Array, images: Array, points: Array, fill: Array, owners: Array, sampler: Sampler, orders: Shape
) -> Array:
    return g * apply(ops.sample, xp.zeros_like(images), points, xp.ones_like(fill), owners, sampler, orders)


@gradient(ops.tap_weights)
def _tap_weights_gradient(g: Array, y: Array, points: Array, space: Shape, sampler: Sampler, orders: Shape) -> Array:
    slopes = [apply(ops.tap_weights, points, space, sampler, raised) for raised in _raised(orders)]
    return xp.stack([xp.sum(g * slope, axis=-1) for slope in slopes], axis=-1)
