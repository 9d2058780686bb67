"""The banded matrix that resizes one axis.

It depends on sizes and options, never on pixels. It is worked out here in float64, so that a position
halfway between two pixels rounds the same way on every device.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from twinshade.shared.dtypes import HostArray

_KEPT_LENGTH = 2**13  # the band of a longer axis takes megabytes, so it is made anew each time
COORDINATES = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
)
ROUNDINGS: dict[str, Callable[[HostArray], Any]] = {
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


class Stretch(NamedTuple):
    """How an axis of `length` pixels becomes one of `size`. `extent` is that size before rounding."""

    length: int
    size: int
    extent: float
    roi: tuple[float, float]
    method: str
    coordinates: str
    rounding: str
    antialias: bool
    cubic_coefficient: float
    exclude_outside: bool
    transposed: bool = False

    def positions(self) -> HostArray:
        """Where each new pixel lies among the old ones. Each formula divides last, to keep ties exact."""
        i, n, extent = np.arange(self.size, dtype=np.float64), self.length, self.extent
        if self.coordinates in ("align_corners", "tf_crop_and_resize"):
            start, end = (edge * (n - 1) for edge in self.roi)
            if self.size > 1:
                return start + i * (end - start) / (self.size - 1)
            return i * 0 + (0 if self.coordinates == "align_corners" else (start + end) / 2)
        if self.coordinates == "asymmetric" or (self.coordinates == "pytorch_half_pixel" and self.size == 1):
            return i * n / extent
        centres = (i + 0.5) * n / extent
        if self.coordinates == "half_pixel_symmetric":
            centres += n / 2 * (1 - self.size / extent)
        return centres if self.coordinates == "tf_half_pixel_for_nn" else centres - 0.5

    def taps(self) -> tuple[HostArray, HostArray]:
        """For each new pixel, the old ones that it reads, which may lie outside, and their weights."""
        if self.method == "area":
            edges = np.arange(self.size + 1)[:, None] * self.length
            first, end = edges[:-1] // self.size, -(-edges[1:] // self.size)
            cells = first + np.arange((end - first).max())
            return cells, (cells < end).astype(np.float64)
        positions = self.positions()[:, None]
        if self.method == "nearest":
            return ROUNDINGS[self.rounding](positions), np.ones_like(positions)
        spread = max(self.length / max(self.extent, 0.5), 1) if self.antialias else 1
        reach = int(np.ceil(spread * (2 if self.method == "bicubic" else 1)))
        cells = np.floor(positions) + np.arange(1 - reach, reach + 1)
        distances = np.abs(cells - positions) / spread
        weights = _cubic(distances, self.cubic_coefficient) if self.method == "bicubic" else 1 - distances.clip(0, 1)
        return cells, weights * ((cells >= 0) & (cells < self.length)) if self.exclude_outside else weights


def _cubic(d: HostArray, a: float) -> HostArray:
    """Keys' kernel at a distance, factored so that it is exactly 0 at the other pixels."""
    return np.where(d < 1, (d - 1) * ((a + 2) * d * d - d - 1), np.where(d < 2, a * (d - 1) * (d - 2) ** 2, 0))


class Band(NamedTuple):
    """Each row's first column, and its weights from there on. A row with none has zeros."""

    starts: HostArray
    weights: HostArray

    def is_identity(self, columns: int) -> bool:
        return np.array_equal(self.starts, np.arange(columns)) and bool((self.weights == 1).all())


def band(stretch: Stretch) -> Band:
    return (_band if max(stretch.length, stretch.size) <= _KEPT_LENGTH else _band.__wrapped__)(stretch)


@lru_cache(maxsize=128)
def _band(stretch: Stretch) -> Band:
    cells, weights = stretch.taps()
    used = np.nonzero(weights)
    values = weights[used] / weights.sum(axis=1)[used[0]]
    rows, columns, count = used[0], cells[used].clip(0, stretch.length - 1).astype(np.intp), stretch.size
    if stretch.transposed:
        rows, columns, count = columns, rows, stretch.length
    starts = np.full(count, columns.max(initial=0))
    np.minimum.at(starts, rows, columns)
    offsets = columns - starts[rows]
    table = np.zeros((count, offsets.max(initial=0) + 1))
    np.add.at(table, (rows, offsets), values)
    return Band(starts, table)
