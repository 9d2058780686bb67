"""Resizing and sampling images."""

from collections.abc import Sequence
from functools import partial
from math import floor

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.image.bands import COORDINATES, ROUNDINGS
from twinshade.importers.onnx.lowering import Ints, Sizes, lowers
from twinshade.importers.values import Value, known
from twinshade.shared import dtypes
from twinshade.shared.shapes import normal_axes
from twinshade.shared.sizes import is_same, is_size, varies

_METHODS = {
    "nearest": "nearest",
    "linear": "bilinear",
    "bilinear": "bilinear",
    "cubic": "bicubic",
    "bicubic": "bicubic",
}


def _targets(
    lengths: Ints, scales: Value, sizes: Ints | None, policy: str
) -> tuple[Sequence[int], Sequence[float] | None]:
    """The new sizes, and the scales where those do not follow from them."""
    if not sizes:
        # The product is rounded to float32 first, so that a scale of 0.7 makes 7 of 10.
        factors = known(scales).astype(np.float32)
        return [floor(n * factor) for n, factor in zip(lengths, factors, strict=True)], factors.tolist()
    if policy == "stretch":
        return sizes, None
    ratio = (min if policy == "not_larger" else max)(new / old for new, old in zip(sizes, lengths, strict=True))
    return [floor(n * ratio + 0.5) for n in lengths], [ratio] * len(lengths)


def _without_lengths(
    shape: Sizes, axes: Ints, scales: Value, sizes: Sizes | None, policy: str
) -> tuple[tuple[int, ...], Value, Sizes | None]:
    """Leaves out the axes that vary and stay as they are, such as the batch, since resizing needs a length's value."""
    if sizes:
        same = [policy == "stretch" and is_same(n, shape[axis]) for n, axis in zip(sizes, axes, strict=True)]
    else:
        same = (known(scales) == 1).tolist()
    kept = [n for n, (axis, stays) in enumerate(zip(axes, same, strict=True)) if not (stays and is_size(shape[axis]))]
    kept = kept or [0]
    return tuple(axes[n] for n in kept), None if sizes else known(scales)[kept], sizes and [sizes[n] for n in kept]


@lowers(
    "Resize",
    since=11,
    mode=_METHODS,
    coordinate_transformation_mode=COORDINATES,
    nearest_mode=ROUNDINGS,
    keep_aspect_ratio_policy=("stretch", "not_larger", "not_smaller"),
)
def resize(
    x: Array,
    roi: Value = None,
    scales: Value = None,
    sizes: Sizes | None = None,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    keep_aspect_ratio_policy: str = "stretch",
    axes: Ints | None = None,
    antialias: int = 0,
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
) -> Array:
    axes = normal_axes("Resize", axes, x.ndim)
    if varies(x.shape) and coordinate_transformation_mode != "tf_crop_and_resize":
        axes, scales, sizes = _without_lengths(x.shape, axes, scales, sizes, keep_aspect_ratio_policy)
    lengths, sizes = [int(x.shape[axis]) for axis in axes], sizes and list(map(int, sizes))
    sizes, factors = _targets(lengths, scales, sizes, keep_aspect_ratio_policy)
    if coordinate_transformation_mode == "tf_half_pixel_for_nn":
        # Its formula alone would shift an axis of scale 1, such as the channels, by half a pixel.
        pairs = zip(axes, sizes, strict=True)
        scaled = [n for n, (axis, size) in enumerate(pairs) if (factors[n] != 1 if factors else size != x.shape[axis])]
        axes, sizes = [axes[n] for n in scaled], [sizes[n] for n in scaled]
        factors = factors and [factors[n] for n in scaled]
    y = ts.image.resize(
        x,
        sizes,
        _METHODS[mode],
        scales=factors,
        axes=axes,
        coordinates=coordinate_transformation_mode,
        rounding=nearest_mode,
        antialias=bool(antialias),
        cubic_coefficient=cubic_coeff_a,
        exclude_outside=bool(exclude_outside),
        roi=known(roi).reshape(2, -1).T.tolist() if coordinate_transformation_mode == "tf_crop_and_resize" else None,
        fill_value=extrapolation_value,
    )
    return y if y.dtype == x.dtype else ts.astype(ts.clip(ts.round(y), *dtypes.bounds(x.dtype)), x.dtype)


@lowers("Resize", "Upsample", mode=_METHODS)
def upsample(x: Array, scales: Value, *, mode: str = "nearest") -> Array:
    """The nearest pixel is the one before where an axis grows, and the one after where it shrinks."""
    factors = known(scales)
    stretch = partial(resize, mode=mode, coordinate_transformation_mode="asymmetric")
    if mode == "nearest" and factors.min() < 1:
        x, factors = stretch(x, scales=factors.clip(max=1), nearest_mode="ceil"), factors.clip(min=1)
    return stretch(x, scales=factors, nearest_mode="floor")


@lowers("GridSample", "com.microsoft.GridSample", mode=_METHODS, padding_mode=("zeros", "border", "reflection"))
def grid_sample(
    x: Array, grid: Array, *, mode: str = "linear", padding_mode: str = "zeros", align_corners: int = 0
) -> Array:
    y = ts.image.grid_sample(
        x, grid, _METHODS[mode], padding_mode, align_corners=bool(align_corners), channels_first=True
    )
    return ts.astype(y, x.dtype)
