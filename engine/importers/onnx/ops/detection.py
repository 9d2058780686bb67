"""Ops on boxes."""

from functools import partial

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.functions.statistics import widened
from twinshade.importers.lengths import found
from twinshade.importers.onnx.lowering import Ints, Number, lowers
from twinshade.importers.onnx.ops.control import element
from twinshade.importers.values import Value, known


@lowers("NonMaxSuppression")
def non_max_suppression(
    boxes: Array,
    scores: Array,
    most: Number = None,
    iou_threshold: Number = None,
    score_threshold: Number = None,
    *,
    center_point_box: int = 0,
) -> Value:
    """Rows of (image, class, box)."""
    if center_point_box:
        centres, sizes = boxes[..., :2], boxes[..., 2:]
        boxes = ts.concat([centres - sizes / 2, centres + sizes / 2], axis=-1)
    threshold = -np.inf if score_threshold is None else score_threshold
    rows = [np.empty((0, 3), np.int64)]
    for image, label in np.argwhere(known(ts.any(scores > threshold, axis=2))).tolist() if most else ():
        kept, _ = ts.image.non_max_suppression(
            element(boxes, image),
            element(element(scores, image), label),
            min(most, boxes.shape[1]),
            iou_threshold=iou_threshold or 0.0,
            score_threshold=threshold,
        )
        rows.append(np.stack(np.broadcast_arrays(image, label, known(kept)), axis=1))
    found(sum(map(len, rows)))
    return np.concatenate(rows)


def _samples(start: Array, size: Array, bins: int, length: int, ratio: int) -> tuple[Array, Array, Array]:
    """Along one axis: the cells on each side of each sample, their weights, and each box's samples to a bin.

    The first two are (box, bin, sample, side). A box with fewer samples than another repeats its last.
    """
    count = ts.full(size.shape, ratio) if ratio > 0 else ts.maximum(ts.astype(ts.ceil(size / bins), np.int32), 1)
    most = ratio if ratio > 0 else int(known(ts.max(count)))
    start, size, per_bin = (v[:, None, None] for v in (start, size, count))
    within = (ts.minimum(ts.arange(most), per_bin - 1) + 0.5) / per_bin
    position = start + (ts.arange(bins)[:, None] + within) * size / bins
    inside = (position >= -1) & (position <= length)
    position = ts.clip(position, 0, length - 1)[..., None]
    cells = ts.floor(position) + ts.arange(2)
    weights = ts.where(inside[..., None], 1 - abs(position - cells), 0)
    return ts.minimum(ts.astype(cells, np.int32), length - 1), weights, count


@lowers("RoiAlign", since=16, mode=("avg", "max"), coordinate_transformation_mode=("half_pixel", "output_half_pixel"))
def roi_align(
    x: Array,
    boxes: Array,
    images: Array,
    *,
    mode: str = "avg",
    coordinate_transformation_mode: str = "half_pixel",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Array:
    _, channels, height, width = x.shape
    if not boxes.shape[0]:
        return ts.zeros((0, channels, output_height, output_width), dtype=x.dtype)
    boxes = widened(boxes) * spatial_scale
    start, size = boxes[:, :2], boxes[:, 2:] - boxes[:, :2]
    start, size = (
        (start - 0.5, size) if coordinate_transformation_mode == "half_pixel" else (start, ts.maximum(size, 1))
    )
    rows, row_weights, down = _samples(start[:, 1], size[:, 1], output_height, height, sampling_ratio)
    columns, column_weights, across = _samples(start[:, 0], size[:, 0], output_width, width, sampling_ratio)
    if mode == "avg":
        row_weights, column_weights = _shared_out(row_weights, down), _shared_out(column_weights, across)
    rows = rows + images[:, None, None, None] * height
    by_row, by_column = np.s_[..., None, None, None], np.s_[:, None, None, None]
    pixels = ts.take(ts.moveaxis(x, 1, -1).reshape((-1, channels)), rows[by_row] * width + columns[by_column], axis=0)
    terms = pixels * (row_weights[by_row] * column_weights[by_column])[..., None]
    return ts.astype(ts.moveaxis((ts.sum if mode == "avg" else ts.max)(terms, axis=(2, 3, 5, 6)), -1, 1), x.dtype)


def _shared_out(weights: Array, count: Array) -> Array:
    """Weights that average a bin's samples, without the repeated ones."""
    count = count[:, None, None, None]
    return ts.where(ts.arange(weights.shape[2])[:, None] < count, weights / count, 0)


lowers("RoiAlign", mode=("avg", "max"))(partial(roi_align, coordinate_transformation_mode="output_half_pixel"))


@lowers("MaxRoiPool")
def max_roi_pool(x: Array, boxes: Array, *, pooled_shape: Ints, spatial_scale: float = 1.0) -> Array:
    """A box is (image, x1, y1, x2, y2). Each axis in turn is reduced under a mask of each bin's cells."""
    corners = ts.floor(boxes[:, 1:] * spatial_scale + 0.5)
    y = ts.take(x, ts.astype(boxes[:, 0], np.int32), axis=0)
    for bins, first, last in zip(pooled_shape, corners.T[1::-1], corners.T[:1:-1], strict=True):
        edges = ts.arange(bins + 1) * ts.maximum(last - first + 1, 1)[:, None] / bins
        cell = ts.arange(y.shape[2]) - first[:, None, None]
        inside = (cell >= ts.floor(edges[:, :-1, None])) & (cell < ts.ceil(edges[:, 1:, None]))
        y = ts.max(ts.where(inside[:, None, None], y.mT[..., None, :], -np.inf), axis=-1)
    return ts.where(ts.isneginf(y), 0, y)
