"""Resizing and sampling images.

Resize has more conventions than any image function: any axes, a free scale, a crop, antialiasing. All of them
only decide which cells each result takes and with what weights. That is geometry, which is tabulated on the
host an axis at a time, as shape arithmetic is; the device then gathers and weighs.
"""

from math import ceil, floor

import numpy as np

import twinshade as ts
from twinshade.arrays import Array
from twinshade.importers.limits import MAX_HOST_ELEMENTS, check_shape
from twinshade.importers.onnx.lowering import Ints, lowers
from twinshade.importers.onnx.ops.movement import along
from twinshade.importers.program import Value, known
from twinshade.shared import dtypes
from twinshade.shared.dtypes import HostArray
from twinshade.shared.errors import LimitError, ModelError
from twinshade.shared.shapes import normal_axes

_CONVENTIONS = (
    *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn"),
    *("align_corners", "asymmetric", "tf_crop_and_resize"),
)
_ROUNDINGS = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_MAX_TABLE = 64 * MAX_HOST_ELEMENTS  # an hour of sound


def _coordinates(convention: str, old: int, new: int, scale: float, crop: HostArray) -> HostArray:
    """Where each cell of the result lies in the input. In float32, so that ties fall as in ONNX Runtime."""
    cell = np.arange(new, dtype=np.float32)
    match convention:
        case "asymmetric":
            return cell / scale
        case "tf_half_pixel_for_nn":
            return (cell + 0.5) / scale
        case "align_corners":
            return cell * (old - 1) / max(new - 1, 1)
        case "tf_crop_and_resize":
            start, end = crop
            return start * (old - 1) + (
                cell * (end - start) * (old - 1) / (new - 1) if new > 1 else cell + (end - start) * (old - 1) / 2
            )
        case "pytorch_half_pixel" if new == 1:
            return cell
        case "half_pixel_symmetric":
            return (old - new / scale) / 2 + (cell + 0.5) / scale - 0.5
    return (cell + 0.5) / scale - 0.5


def _weights(distance: HostArray, mode: str, a: float) -> HostArray:
    """The tent, or Keys's cubic with the parameter `a`."""
    if mode == "linear":
        return np.maximum(1 - distance, 0)
    near, far = ((a + 2) * distance - (a + 3)) * distance**2 + 1, a * (((distance - 5) * distance + 8) * distance - 4)
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


def _targets(shape: Ints, scales: Value, sizes: Ints | None, policy: str) -> list[tuple[int, float]]:
    """The new size and the scale of each resized axis."""
    if sizes:
        ratios = [new / old for new, old in zip(sizes, shape, strict=True)]
        if policy == "stretch":
            return list(zip(sizes, ratios, strict=True))
        ratio = min(ratios) if policy == "not_larger" else max(ratios)
        return [(floor(old * ratio + 0.5), ratio) for old in shape]
    if scales is None or not scales.size:
        raise ModelError("it has neither scales nor sizes")
    factors = known(scales)
    return [(floor(np.float32(old) * scale), float(scale)) for old, scale in zip(shape, factors, strict=True)]


@lowers(
    "Resize",
    since=11,
    mode=("nearest", "linear", "cubic"),
    coordinate_transformation_mode=_CONVENTIONS,
    nearest_mode=_ROUNDINGS,
    keep_aspect_ratio_policy=("stretch", "not_larger", "not_smaller"),
)
def resize(
    x: Array,
    roi: Value = None,
    scales: Value = None,
    sizes: Ints | None = None,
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
    axes, crops = normal_axes("Resize", axes, x.ndim), coordinate_transformation_mode == "tf_crop_and_resize"
    targets = _targets([x.shape[axis] for axis in axes], scales, sizes, keep_aspect_ratio_policy)
    check_shape("the result", [new for new, _ in targets])
    boxes = known(roi).reshape(2, -1).T if crops else np.zeros((len(axes), 2))
    y, outside = x, []
    for axis, (new, scale), box in zip(axes, targets, boxes, strict=True):
        old, stretch = x.shape[axis], min(scale, 1.0) if antialias and new else 1.0
        reach = ceil((2 if mode == "cubic" else 1) / stretch)
        if new * reach > _MAX_TABLE:
            raise LimitError(f"resizing an axis from {old:,} to {new:,} is past the limit of {_MAX_TABLE:,} cells")
        centres = _coordinates(coordinate_transformation_mode, old, new, scale, box)
        if new == old and ((scale == 1 and not crops) or np.array_equal(centres, np.arange(old))):
            continue
        if mode == "nearest":
            y = _pick(y, axis, np.clip(_ROUNDINGS[nearest_mode](centres), 0, old - 1).astype(np.int32))
        else:
            cells = np.floor(centres).astype(np.int32)[:, None] + np.arange(1 - reach, reach + 1)
            weights = _weights(np.abs(cells - centres[:, None]) * stretch, mode, cubic_coeff_a)
            if exclude_outside:
                weights *= (cells >= 0) & (cells < old)
            y = _blend(y, axis, np.clip(cells, 0, old - 1), weights / weights.sum(axis=1, keepdims=True))
        if crops:
            outside.append(along((centres < 0) | (centres > old - 1), axis, x.ndim))
    for mask in outside:
        y = ts.where(mask, extrapolation_value, y)
    if x.dtype.kind != "f" and y.dtype.kind == "f":
        y = ts.clip(ts.round(y), *dtypes.bounds(x.dtype))
    return ts.astype(y, x.dtype)


def _pick(x: Array, axis: int, cells: HostArray) -> Array:
    factor = len(cells) // x.shape[axis]
    if np.array_equal(cells, np.arange(x.shape[axis]).repeat(factor)):
        return ts.repeat(x, factor, axis=axis)  # which needs no table
    return ts.take(x, cells, axis=axis)


def _blend(x: Array, axis: int, cells: HostArray, weights: HostArray) -> Array:
    terms = ts.take(x, cells, axis=axis) * weights.reshape(weights.shape + (1,) * (x.ndim - 1 - axis))
    return ts.sum(terms, axis=axis + 1)


@lowers("Resize", "Upsample", mode=("nearest", "linear", "bilinear"))
def upsample(x: Array, scales: Value, *, mode: str = "nearest") -> Array:
    factors = known(scales).astype(np.float32)
    return resize(
        x,
        scales=factors,
        mode=mode.removeprefix("bi"),
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor" if factors.min() >= 1 else "ceil",
    )


@lowers(
    "GridSample",
    "com.microsoft.GridSample",
    mode=("nearest", "linear", "bilinear", "cubic", "bicubic"),
    padding_mode=("zeros", "border", "reflection"),
)
def grid_sample(
    x: Array, grid: Array, *, mode: str = "linear", padding_mode: str = "zeros", align_corners: int = 0
) -> Array:
    method = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)
    sampled = ts.image.grid_sample(
        x, grid, mode=method, padding_mode=padding_mode, align_corners=bool(align_corners), channels_first=True
    )
    return ts.astype(sampled, x.dtype)
