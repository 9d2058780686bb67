"""Warps, sampling, resizing and box overlaps."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.shared.dtypes import HostArray

from . import Case, Generator, data

_REACH = 40  # the padding that holds every point of these cases


def _hat(distance: HostArray) -> HostArray:
    return np.maximum(1 - abs(distance), 0)


def _box(distance: HostArray) -> HostArray:
    return 1.0 * ((distance >= -0.5) & (distance < 0.5))


def _keys(distance: HostArray) -> HostArray:
    d = abs(distance)
    return np.where(d < 1, 1.25 * d**3 - 2.25 * d**2 + 1, np.where(d < 2, -0.75 * (d**3 - 5 * d**2 + 8 * d - 4), 0))


def _read(images: HostArray, y: HostArray, x: HostArray, kernel: Callable[..., Any], mode: Any, fill: Any = 0) -> Any:
    """The padded images, weighed by the kernel of every pixel's distance from each point."""
    padded = np.pad(images - fill, [(0, 0), (_REACH, _REACH), (_REACH, _REACH), (0, 0)], mode)
    rows, columns = (
        kernel(c[..., None] + _REACH - np.arange(n)) for c, n in zip((y, x), padded.shape[1:], strict=False)
    )
    return np.einsum("nijy,nyxc,nijx->nijc", rows, padded, columns, optimize=True) + fill


def _wrapped(c: HostArray, n: int) -> HostArray:
    return c + n * np.select([c < 0, c > n - 1], [np.trunc(-c / (n - 1)) + 1, -np.trunc(c / (n - 1))])


def _transform(images: HostArray, t: HostArray, fill: Any, kernel: Callable[..., Any], mode: str) -> HostArray:
    a, (y, x) = np.broadcast_to(t, (len(images), 8)).T[..., None, None], np.mgrid[:5, :7]
    k = a[6] * x + a[7] * y + 1
    y, x = (a[3] * x + a[4] * y + a[5]) / k, (a[0] * x + a[1] * y + a[2]) / k
    if mode == "wrap":
        y, x, mode = _wrapped(y, images.shape[1]), _wrapped(x, images.shape[2]), "edge"
    return _read(images, y, x, kernel, mode, fill)


def cases(rng: Generator) -> Iterator[Case]:
    yield from _warps(rng)
    yield from _samples(rng)
    yield from _resizes(rng)
    boxes = np.array([[0, 0, 2, 2], [3, 3, 1, 1], [0, 0, 2, 1.5], [1, 1, 1, 1], [0, 1, 2, 3]], np.float32)
    overlaps = np.array([[1, 1 / 7, 0.75, 0, 1 / 3], [0, 0, 0, 0, 0]])
    yield Case("box_iou", lambda b: ts.image.box_iou(b[::3], b), lambda b: overlaps, (boxes,))
    yield Case(
        "non_max_suppression",
        partial(ts.image.non_max_suppression, score_threshold=0.2, soft_nms_sigma=0.5),
        lambda b, s: (np.array([0, 1, 4]), np.array([0.9, 0.5 * np.exp(-1 / 49), 0.5 * np.exp(-2 / 9)])),
        (boxes, np.array([0.9, 0.5, 0.8, 0.1, 0.5], np.float32)),
    )


def _warps(rng: Generator) -> Iterator[Case]:
    images, fill = data(rng, (2, 4, 5, 3)), np.array(0.75, np.float32)
    # Every point stays well away from the whole and half pixels, where the warp has kinks and steps.
    skews = np.array([[1.5, -0.5, -3.25, 0.5, 2, -4.25, 0.001, -0.002], [-1, 0.5, 2.3, 0.5, 1, 0.2, 0, 0]])
    modes = {"constant": "constant", "reflect": "symmetric", "wrap": "wrap", "nearest": "edge"}
    varied = {("nearest", "constant"): (0, 1), ("bilinear", "constant"): (1, 2), ("bilinear", "reflect"): (0, 1)}
    for fill_mode, mode in modes.items():
        for interpolation, kernel in (("nearest", _box), ("bilinear", _hat)):
            yield Case(
                f"transform {interpolation} {fill_mode}",
                lambda x, t, fill, i=interpolation, m=fill_mode: ts.image.transform(x, t, i, m, fill, (5, 7)),
                partial(_transform, kernel=kernel, mode=mode),
                (images, (skews if kernel is _hat else skews[0]).astype(np.float32), fill),
                varied.get((interpolation, fill_mode), ()),
            )
    picture = data(rng, (1, 5, 5, 3), np.uint8)
    yield Case("rotate", partial(ts.image.rotate, radians=np.pi / 2), partial(np.rot90, axes=(1, 2)), (picture,))
    yield Case(
        "flips",
        lambda x: [ts.image.flip_left_right(x), ts.image.flip_up_down(x)],
        lambda x: [x[:, :, ::-1], x[:, ::-1]],
        (picture,),
    )

    def coefficients(matrix: HostArray) -> HostArray:
        return (matrix / matrix[..., 2:, 2:]).reshape(-1, 9)[:, :8]

    def turn(radians: HostArray) -> HostArray:
        cos, sin, shift = np.cos(radians), np.sin(radians), np.array([[1, 0, 3], [0, 1, 1.5], [0, 0, 1]])
        return coefficients(shift @ np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) @ np.linalg.inv(shift))[0]

    yield Case("transform_from_angle", partial(ts.image.transform_from_angle, size=(4, 7)), turn, (data(rng, ()),))
    matrices = np.eye(3, dtype=np.float32) + data(rng, (2, 3, 3)) / 8
    yield Case(
        "transform_from_matrix", ts.image.transform_from_matrix, lambda m: coefficients(np.linalg.inv(m)), (matrices,)
    )


def _samples(rng: Generator) -> Iterator[Case]:
    images, grid = data(rng, (2, 4, 5, 2)), data(rng, (2, 3, 2, 2))
    yield Case(
        "grid_sample",
        ts.image.grid_sample,
        lambda x, g: _read(x, (g[..., 1] + 1) * 2 - 0.5, (g[..., 0] + 1) * 2.5 - 0.5, _hat, "constant"),
        (images, grid),
        (1,),
    )
    yield Case(
        "grid_sample bicubic reflection",
        partial(ts.image.grid_sample, interpolation="bicubic", padding_mode="reflection", align_corners=True),
        lambda x, g: _read(x, (g[..., 1] + 1) * 1.5, (g[..., 0] + 1) * 2, _keys, "reflect"),
        (images, grid),
        (0, 1),
    )

    def crops(images: HostArray, boxes: HostArray, owners: HostArray) -> HostArray:
        y, x = (
            np.linspace(boxes[:, 0], boxes[:, 2], 3).T[..., None],
            np.linspace(boxes[:, 1], boxes[:, 3], 4).T[:, None],
        )
        y, x = np.broadcast_arrays(y, x)
        inside = (abs(y - 0.5) <= 0.5) & (abs(x - 0.5) <= 0.5)
        return np.where(inside[..., None], _read(images[owners], 3 * y, 4 * x, _hat, "edge"), 7)

    boxes = np.array([[0.1, 0.2, 0.8, 0.9], [0.95, 1.2, 0.2, 0.1], [-0.3, 0.3, 0.6, 0.7]], np.float32)
    arrays = (images, boxes, np.array([1, 0, 1], np.int32))
    yield Case("crop_and_resize", partial(ts.image.crop_and_resize, size=(3, 4), fill_value=7), crops, arrays, (0, 1))


def _resizes(rng: Generator) -> Iterator[Case]:
    x, (rows, columns) = data(rng, (2, 4, 7, 3)), np.mgrid[:9, :3][:, None].repeat(2, 1)
    resize = partial(ts.image.resize, size=(9, 3))
    centres = ((rows + 0.5) * 4 / 9 - 0.5, (columns + 0.5) * 7 / 3 - 0.5)
    yield Case("resize bilinear", resize, lambda x: _read(x, *centres, _hat, "edge"), (x,), (0,))
    yield Case(
        "resize bicubic align_corners",
        partial(resize, method="bicubic", coordinates="align_corners"),
        lambda x: _read(x, rows * 3 / 8, columns * 3, _keys, "edge"),
        (x,),
        (0,),
    )
    yield Case(
        "resize nearest uint8",
        partial(ts.image.resize, scales=(2, 3), method="nearest"),
        lambda x: x.repeat(2, 0).repeat(3, 1),
        (data(rng, (3, 2, 3), np.uint8),),
    )
    yield Case(
        "resize area",
        partial(ts.image.resize, size=(2, 1), method="area", axes=(1, 2)),
        lambda x: x.reshape(2, 2, 14, 1, 3).mean(2),
        (x,),
        (0,),
    )
