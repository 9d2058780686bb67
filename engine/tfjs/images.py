"""Kernels for NHWC images and for boxes."""

import math
from functools import partial
from typing import Literal, NotRequired, TypedDict, Unpack

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.shared.errors import ArgumentError
from twinshade.tfjs.conventions import check_rank, pull_back, stored
from twinshade.tfjs.signatures import Kernels

Interpolation = Literal["nearest", "bilinear"]

_OPAQUE = 255


class Pixels(TypedDict, total=False):
    align_corners: bool
    half_pixel_centers: bool


class Suppression(TypedDict):
    max_output_size: int
    iou_threshold: NotRequired[float]
    score_threshold: NotRequired[float]


def resize(method: Interpolation, images: Array, *, size: list[int], **pixels: Unpack[Pixels]) -> Array:
    check_rank(4, images=images)
    if len(size) != 2:
        raise ArgumentError(f"size is {size}; give [height, width]")
    if pixels.get("align_corners"):
        if pixels.get("half_pixel_centers"):
            raise ArgumentError("alignCorners and halfPixelCenters exclude each other; set at most one")
        return ts.image.resize(images, size, method, coordinates="align_corners", rounding="round_prefer_ceil")
    centred = "tf_half_pixel_for_nn" if method == "nearest" else "half_pixel"
    coordinates = centred if pixels.get("half_pixel_centers") else "asymmetric"
    return ts.image.resize(images, size, method, coordinates=coordinates, rounding="floor")


def resize_gradient(
    method: Interpolation, images: Array, dy: Array, *, size: list[int] | None = None, **pixels: Unpack[Pixels]
) -> Array:
    check_rank(4, dy=dy)
    return pull_back(partial(resize, method, size=size or list(dy.shape[1:3]), **pixels), images, dy)


def crop_and_resize(
    image: Array,
    boxes: Array,
    box_ind: Array,
    *,
    crop_size: list[int],
    method: Interpolation = "bilinear",
    extrapolation_value: float = 0,
) -> Array:
    return ts.image.crop_and_resize(
        ts.astype(image, ts.float32), boxes, box_ind, crop_size, method, extrapolation_value
    )


def transform(
    image: Array,
    transforms: Array,
    *,
    interpolation: Interpolation = "nearest",
    fill_mode: Literal["constant", "reflect", "wrap", "nearest"] = "constant",
    fill_value: float = 0,
    output_shape: list[int] | None = None,
) -> Array:
    warped = ts.image.transform(
        image, transforms, interpolation, fill_mode, stored(fill_value, image.dtype), output_shape
    )
    return ts.astype(warped, image.dtype)


def rotate(
    image: Array, *, radians: float, fill_value: float | list[float] = 0, center: float | list[float] = 0.5
) -> Array:
    """`center` is (x, y) as shares of the image's size. A colour as `fill_value` is opaque in a fourth channel."""
    check_rank(4, image=image)
    _, height, width, channels = image.shape
    shares = center if isinstance(center, list) else [center, center]
    if len(shares) != 2:
        raise ArgumentError(f"center is {center}; give one number, or [x, y]")
    colour = [*fill_value[:3], _OPAQUE][:channels] if isinstance(fill_value, list) else [fill_value] * channels
    fill = [stored(value, image.dtype) for value in colour]
    return ts.image.rotate(image, radians, fill_value=fill, center=(shares[0] * width, shares[1] * height))


def suppress_softly(
    boxes: Array, scores: Array, *, soft_nms_sigma: float = 0, **limits: Unpack[Suppression]
) -> tuple[Array, Array]:
    # TF.js also drops a box whose overlap equals the threshold.
    overlap = float(np.nextafter(np.float32(limits.get("iou_threshold", 0.5)), np.float32(-np.inf)))
    least = limits.get("score_threshold", -math.inf)
    return ts.image.non_max_suppression(
        boxes, scores, limits["max_output_size"], overlap, least, soft_nms_sigma=soft_nms_sigma
    )


def suppress(boxes: Array, scores: Array, **limits: Unpack[Suppression]) -> Array:
    return suppress_softly(boxes, scores, **limits)[0]


def suppress_and_count(
    boxes: Array, scores: Array, *, pad_to_max_output_size: bool = False, **limits: Unpack[Suppression]
) -> tuple[Array, Array]:
    picks = suppress(boxes, scores, **limits)
    spare = limits["max_output_size"] - picks.size if pad_to_max_output_size else 0
    return ts.pad(picks, (0, spare)), ts.asarray(picks.size)


KERNELS: Kernels = {
    "CropAndResize": crop_and_resize,
    "FlipLeftRight": lambda image: ts.image.flip_left_right(image),
    "NonMaxSuppressionV3": suppress,
    "NonMaxSuppressionV4": suppress_and_count,
    "NonMaxSuppressionV5": suppress_softly,
    "ResizeBilinear": partial(resize, "bilinear"),
    "ResizeBilinearGrad": partial(resize_gradient, "bilinear"),
    "ResizeNearestNeighbor": partial(resize, "nearest"),
    "ResizeNearestNeighborGrad": partial(resize_gradient, "nearest"),
    "RotateWithOffset": rotate,
    "Transform": transform,
}
