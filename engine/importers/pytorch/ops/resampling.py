"""Resizing and sampling images."""

from collections.abc import Callable, Sequence
from functools import partial
from math import floor
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.pytorch.lowering import lowers, pulled_back, refuse
from twinshade.shared import dtypes

_METHODS = ("bilinear", "nearest", "bicubic")
_PADDINGS = ("zeros", "border", "reflection")


def _nearest(shift: float, x: Array, size: Sequence[int], *scales: float | None) -> Array:
    """PyTorch finds each pixel in float32, which decides the ties."""
    for axis, n, scale in zip(range(x.ndim - len(size), x.ndim), size, scales, strict=True):
        old = x.shape[axis]
        if n % old == 0 and scale in (None, n // old):
            x = ts.repeat(x, n // old, axis=axis)
        else:
            step = np.float32(1 / scale) if scale else np.float32(old) / np.float32(n)
            places = (np.arange(n, dtype=np.float32) + np.float32(shift)) * step
            x = ts.take(x, np.minimum(places.astype(np.int32), int(old) - 1), axis=axis)
    return x


def _filtered(
    method: str, antialias: bool, x: Array, size: Sequence[int], corners: bool, *scales: float | None
) -> Array:
    axes, size = tuple(range(x.ndim - len(size), x.ndim)), tuple(map(int, size))
    if any(s and not corners and floor(x.shape[a] * s) != n for a, n, s in zip(axes, size, scales, strict=True)):
        raise refuse("a resize whose scales disagree with its size")
    factors = [
        scale
        if scale and not corners and (n != x.shape[axis] or method == "bicubic" or antialias)
        else n / x.shape[axis]
        for axis, n, scale in zip(axes, size, scales, strict=True)
    ]
    y = ts.image.resize(
        x,
        size,
        method,
        scales=factors if any(scales) else None,
        axes=axes,
        coordinates="align_corners" if corners else "half_pixel",
        antialias=antialias,
        cubic_coefficient=-0.5 if antialias else -0.75,
        exclude_outside=antialias,
    )
    return y if x.dtype.kind == "f" else ts.clip(ts.round(y), *dtypes.bounds(x.dtype))


def _by_size_or_scales(resize: Callable[..., Array], x: Array, size: Sequence[int] | None, *rest: Any) -> Array:
    *options, scales = rest
    size = size or [n * int(s) if s == int(s) else floor(n * s) for n, s in zip(x.shape[2:], scales, strict=True)]
    return resize(x, size, *options, *(scales or [None] * len(size)))


def _backward(resize: Callable[..., Array], g: Array, size: Sequence[int], shape: Sequence[int], *rest: Any) -> Array:
    return pulled_back(lambda x: resize(x, size, *rest), ts.zeros(tuple(shape), g.dtype), g)


_RESIZES = {
    **{f"upsample_nearest{rank}d": partial(_nearest, 0) for rank in (1, 2, 3)},
    **{f"_upsample_nearest_exact{rank}d": partial(_nearest, 0.5) for rank in (1, 2, 3)},
    **{f"upsample_{name}": partial(_filtered, "bilinear", False) for name in ("linear1d", "bilinear2d", "trilinear3d")},
    "upsample_bicubic2d": partial(_filtered, "bicubic", False),
    **{f"_upsample_{method}2d_aa": partial(_filtered, method, True) for method in ("bilinear", "bicubic")},
}
for _name, _resize in _RESIZES.items():
    lowers(f"{_name}.default")(_resize)
    lowers(f"{_name}.vec")(partial(_by_size_or_scales, _resize))
    lowers(f"{_name}_backward")(partial(_backward, _resize))


@lowers("grid_sampler_2d grid_sampler_3d")
def grid_sample(x: Array, grid: Array, method: int, padding: int, corners: bool) -> Array:
    return ts.image.grid_sample(
        x, grid, _METHODS[method], _PADDINGS[padding], align_corners=corners, channels_first=True
    )


@lowers("grid_sampler_2d_backward grid_sampler_3d_backward")
def grid_sample_backward(g: Array, x: Array, grid: Array, method: int, padding: int, corners: bool, wanted: Any) -> Any:
    return ts.vjp(lambda x, grid: grid_sample(x, grid, method, padding, corners), x, grid)[1](g)
