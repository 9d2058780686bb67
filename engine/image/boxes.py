"""Overlaps between boxes, and non-max suppression.

How many boxes survive depends on the data, so suppression reads back: the overlaps are computed on the
device, a block of rows at a time, and the host makes the greedy choices.
"""

import math

import numpy as np

from twinshade import functions as xp
from twinshade.core.arrays import Array, ArrayLike, asarray
from twinshade.core.options import numbers
from twinshade.nn.arguments import widened
from twinshade.shared import shapes
from twinshade.shared.dtypes import INT32, HostArray
from twinshade.shared.errors import ShapeError

_BLOCK = 128  # rows of overlaps in one read


def box_iou(boxes: ArrayLike, others: ArrayLike) -> Array:
    """The intersection over union of each of (..., n, 4) boxes with each of (..., m, 4) others.

    A box is two opposite corners, (y1, x1, y2, x2) or (x1, y1, x2, y2). One without area overlaps nothing.

    >>> ts.image.box_iou([[0, 0, 2, 2]], [[0, 0, 1, 2], [5, 5, 6, 6]]).tolist()
    [[0.5, 0.0]]
    """
    a, b = _boxes("box_iou", boxes)[..., :, None, :], _boxes("box_iou", others)[..., None, :, :]
    shapes.broadcast("box_iou", a.shape[:-3], b.shape[:-3])

    def sides(axis: int) -> tuple[Array, Array, Array]:
        a_low, b_low = (xp.minimum(box[..., axis], box[..., axis + 2]) for box in (a, b))
        a_high, b_high = (xp.maximum(box[..., axis], box[..., axis + 2]) for box in (a, b))
        return a_high - a_low, b_high - b_low, xp.maximum(xp.minimum(a_high, b_high) - xp.maximum(a_low, b_low), 0)

    a_area, b_area, shared = (height * width for height, width in zip(sides(0), sides(1), strict=True))
    union = a_area + b_area - shared
    return shared / xp.where(union > 0, union, 1)


def non_max_suppression(
    boxes: ArrayLike,
    scores: ArrayLike,
    max_output_size: int | None = None,
    iou_threshold: float = 0.5,
    score_threshold: float = -math.inf,
    *,
    soft_nms_sigma: float = 0.0,
) -> tuple[Array, Array]:
    """Picks boxes from the best score down, and returns their indices and their scores.

    Each pick drops the boxes whose `box_iou` with it is above `iou_threshold`. With a `soft_nms_sigma` it also
    scales the scores of the rest by `exp(-iou ** 2 / (2 * sigma))`. A score must be above `score_threshold`, and
    the first of equal scores wins. This reads values back, so it cannot run under `jit`.

    >>> indices, _ = ts.image.non_max_suppression([[0, 0, 4, 4], [0, 0, 4, 3], [5, 5, 6, 6]], [0.5, 0.9, 0.1])
    >>> indices.tolist()
    [1, 2]
    """
    name = "non_max_suppression"
    boxes, scores = _boxes(name, boxes), widened(name, scores)[0]
    if boxes.shape != (scores.size, 4) or scores.ndim != 1:
        raise ShapeError(f"{name}: boxes {boxes.shape} and scores {scores.shape} do not fit; give (n, 4) and (n,)")
    most = scores.size if max_output_size is None else shapes.integer(name, "max_output_size", max_output_size, 0)
    iou_threshold = numbers(name, "iou_threshold", iou_threshold)
    score_threshold = numbers(name, "score_threshold", score_threshold)
    soft_nms_sigma = numbers(name, "soft_nms_sigma", soft_nms_sigma, least=0)
    given = np.asarray(scores)
    candidates = np.flatnonzero(given > score_threshold)
    live, overlaps = given[candidates], _Overlaps(boxes, candidates)
    picks: dict[int, float] = {}
    while len(picks) < most and live.size and live.max() > score_threshold:
        best = int(live.argmax())
        picks[candidates[best]] = live[best]
        iou = overlaps.row(best, live)
        if soft_nms_sigma:
            np.multiply(live, np.exp(iou * iou / (-2 * soft_nms_sigma)), out=live, where=np.isfinite(live))
        live[(iou > iou_threshold) | (live <= score_threshold)] = live[best] = -np.inf
    return asarray(list(picks), dtype=INT32), asarray(list(picks.values()), dtype=scores.dtype)


class _Overlaps:
    """Rows of the candidates' IoU matrix. Each read brings those of the likeliest next picks too."""

    def __init__(self, boxes: Array, candidates: HostArray) -> None:
        self._count = candidates.size
        # Sizes are rounded up so that calls with different counts share their programs.
        self._boxes = xp.take(boxes, np.resize(candidates, shapes.round_up(self._count, 8 * _BLOCK)), axis=0)
        self._rows: dict[int, HostArray] = {}

    def row(self, number: int, scores: HostArray) -> HostArray:
        if number not in self._rows:
            best = np.resize(np.argsort(-scores, kind="stable")[:_BLOCK], _BLOCK)
            block = np.asarray(box_iou(xp.take(self._boxes, best, axis=0), self._boxes))
            self._rows = dict(zip(best.tolist(), block[:, : self._count], strict=True))
        return self._rows[number]


def _boxes(op: str, boxes: ArrayLike) -> Array:
    x, _ = widened(op, boxes)
    if x.ndim < 2 or x.shape[-1] != 4:
        raise ShapeError(f"{op}: boxes have shape {x.shape}; give (n, 4)")
    return x
