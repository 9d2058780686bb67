"""Resizing along any axes, by every pixel convention of TF.js, PyTorch and ONNX."""

import math
from collections.abc import Sequence, Sized
from typing import Any

import numpy as np

from twinshade import functions as xp
from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.gradients import gradient
from twinshade.core.ops import apply
from twinshade.core.options import numbers
from twinshade.functions.promotion import cast
from twinshade.image.bands import COORDINATES, ROUNDINGS, Stretch, band
from twinshade.nn.arguments import real, widened
from twinshade.shared import shapes
from twinshade.shared.errors import ArgumentError, LimitError, ShapeError
from twinshade.shared.ops import resampling as ops
from twinshade.shared.shapes import Axes, Shape

_METHODS = ("nearest", "bilinear", "bicubic", "area")
_MAX_TAPS = 16  # for one element; past this, a pass for each axis is less work
_MAX_LENGTH = 2**24  # of a resized axis, whose matrix is built on the host


def resize(
    images: ArrayLike,
    size: int | Sequence[int] | None = None,
    method: str = "bilinear",
    *,
    scales: float | Sequence[float] | None = None,
    axes: Axes = None,
    coordinates: str = "half_pixel",
    rounding: str = "round_prefer_ceil",
    antialias: bool = False,
    cubic_coefficient: float = -0.75,
    exclude_outside: bool = False,
    roi: Sequence[Sequence[float]] | None = None,
    fill_value: float = 0,
) -> Array:
    """Resizes `axes`, by default the spatial axes just before the channels, to `size` or by `scales`.

    `method` is "nearest", which keeps the dtype, "bilinear", "bicubic", or "area", which is adaptive average
    pooling. Scaled sizes round down, unless `size` is given too and rounds them up.
    The other options are those of ONNX's Resize. "area" ignores them, except that it too gives `fill_value` where
    a `roi` leaves the image:

    - `coordinates`: "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn",
      "align_corners", "asymmetric", or "tf_crop_and_resize", which reads the `roi`, a (start, end) pair of
      fractions for each axis, and gives `fill_value` outside the image.
    - `rounding`, for "nearest": "round_prefer_ceil", "round_prefer_floor", "floor" or "ceil".
    - `antialias` widens the filter when shrinking, and `exclude_outside` drops the taps past the border
      instead of repeating the edge. Pillow's results need both, and `cubic_coefficient=-0.5`.

    >>> ts.image.resize([[[0.0], [4.0]]], (1, 4))[0, :, 0].tolist()
    [0.0, 1.0, 3.0, 4.0]
    """
    shapes.option("resize", "method", method, _METHODS)
    shapes.option("resize", "coordinates", coordinates, COORDINATES)
    shapes.option("resize", "rounding", rounding, ROUNDINGS)
    (x,) = real("resize", images)
    x, dtype = (x, x.dtype) if method == "nearest" else widened("resize", x)
    axes = _axes(x, axes, scales if size is None else size)
    lengths = tuple(int(x.shape[axis]) for axis in axes)  # the weights are worked out on the host
    sizes, extents = _sizes(lengths, size, scales)
    shape = shapes.as_shape("resize", [dict(zip(axes, sizes, strict=True)).get(a, n) for a, n in enumerate(x.shape)])
    if 0 in shape:
        return xp.zeros(shape, dtype=dtype)
    if 0 in lengths:
        raise ShapeError(f"resize: an image of shape {x.shape} has no pixel to make {sizes} from; give it one")
    if max(lengths + sizes, default=0) > _MAX_LENGTH:
        raise LimitError(f"resize: {lengths} to {sizes} is past the limit of {_MAX_LENGTH:,} a side; work in pieces")
    is_crop = coordinates == "tf_crop_and_resize"
    if roi is not None and not is_crop:
        raise ArgumentError(f"resize: {coordinates!r} has no use for roi; pass coordinates='tf_crop_and_resize'")
    regions = numbers("resize", "roi", (0, 1) if roi is None else roi, (len(axes), 2), -_MAX_LENGTH, _MAX_LENGTH)
    cubic = numbers("resize", "cubic_coefficient", cubic_coefficient, least=-3, most=3)
    options = (method, coordinates, rounding, bool(antialias), cubic, bool(exclude_outside))
    stretches = {
        axis: Stretch(n, m, extent, (start, end), *options)
        for axis, n, m, extent, (start, end) in zip(axes, lengths, sizes, extents, regions, strict=True)
    }
    y = _resample(x, stretches)
    for axis, stretch in stretches.items() if is_crop else ():
        inside = np.abs(stretch.positions() - (stretch.length - 1) / 2) <= (stretch.length - 1) / 2 + 1e-9
        y = xp.where(inside.reshape(-1, *[1] * (y.ndim - 1 - axis)), y, as_array(fill_value, "resize", y.dtype))
    return cast(y, dtype).copy()


def _axes(x: Array, axes: Axes, wanted: Any) -> Shape:
    if wanted is None:
        raise ArgumentError("resize: the result's size is missing; give size or scales")
    if axes is not None:
        return shapes.normal_axes("resize", axes, x.ndim)
    is_one = isinstance(wanted, str) or not isinstance(wanted, Sized) or getattr(wanted, "ndim", 1) == 0
    count = 2 if is_one else len(wanted)
    if x.ndim <= count:
        raise ShapeError(f"resize: shape {x.shape} lacks {count} spatial axes and then channels; name the axes")
    return tuple(range(x.ndim - 1 - count, x.ndim - 1))


def _sizes(lengths: Shape, size: Any, scales: Any) -> tuple[Shape, Sequence[float]]:
    """The new sizes, and what they were before rounding."""
    sizes = None if size is None else shapes.integers("resize", "size", size, len(lengths), least=0)
    if sizes is not None and scales is None:
        return sizes, sizes
    factors = numbers("resize", "scales", scales, (len(lengths),), most=_MAX_LENGTH)
    if any(factor <= 0 for factor in factors):
        raise ArgumentError(f"resize: scales must be positive, not {factors}")
    extents = [n * factor for n, factor in zip(lengths, factors, strict=True)]
    if sizes and any(abs(n - extent) > 1 for n, extent in zip(sizes, extents, strict=True)):
        raise ArgumentError(f"resize: scales {factors} make {lengths} into {extents}, not {sizes}; give one of them")
    return sizes or tuple(map(math.floor, extents)), extents


def _resample(x: Array, stretches: dict[int, Stretch]) -> Array:
    """Applies the matrices, as many to a pass as is cheap, and first those that shrink the most."""
    bands = {axis: band(stretch) for axis, stretch in stretches.items()}
    waiting = [axis for axis in bands if not bands[axis].is_identity(x.shape[axis])]
    waiting.sort(key=lambda axis: len(bands[axis].starts) / x.shape[axis])
    while waiting:
        taps = np.cumprod([bands[axis].weights.shape[1] for axis in waiting[: ops.MAX_AXES]])
        count = max(int((taps <= _MAX_TAPS).sum()), 1)
        axes, waiting = tuple(sorted(waiting[:count])), waiting[count:]
        tables = (table for axis in axes for table in (bands[axis].starts, bands[axis].weights.astype(x.dtype)))
        origin = tuple(stretches[axis] for axis in axes)
        x = apply(ops.resample, x, axes, origin, *(as_array(table, "resize") for table in tables))
    return x


@gradient(ops.resample)
def _resample_gradient(g: Array, y: Array, x: Array, axes: Shape, stretches: Sequence[Stretch], *_: Array) -> Array:
    return _resample(g, {a: s._replace(transposed=not s.transposed) for a, s in zip(axes, stretches, strict=True)})
