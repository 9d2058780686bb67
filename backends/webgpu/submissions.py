"""When dispatches go to the device. On an H200 a submission costs the host 60 µs, and recording a dispatch about 10.

Every command buffer is submitted as soon as it is recorded, since wgpu leaks one that never is.
"""

import math
import time
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from twinshade.backends.webgpu import native

_BURST_GAP = 2e-4  # seconds between runs, below which the host is what they wait for
_FIRST_SHARED = 3  # runs in a burst's second submission. Each later one takes one more, so the device seldom waits
_PIECE = 16  # dispatches that a device gets on with while the next are recorded


class Submissions:
    """In a burst of short runs, several share a submission. Whatever else uses the queue must `flush` first."""

    def __init__(self, gpu: Any) -> None:
        self._gpu = gpu
        self._held: list[native.Dispatch] = []
        self._shared = self._room = 0  # runs in the coming submission, and how many of them are still to come
        self._last = -math.inf

    def add(self, dispatches: Sequence[native.Dispatch], cuts: Sequence[int]) -> None:
        """Queue a run. The dispatch at each of `cuts` starts another submission."""
        if time.perf_counter() - self._last > _BURST_GAP:
            self._shared, self._room = _FIRST_SHARED - 1, 1
            cuts = sorted((*cuts, *range(_PIECE, len(dispatches) - _PIECE // 2, _PIECE)))
        for start, end in pairwise((0, *cuts, len(dispatches))):
            self._held += dispatches[start:end]
            if cuts:
                self._submit()
        self._room -= 1
        if self._room <= 0 or len(self._held) >= _PIECE:
            self._submit()
            self._shared = self._room = self._shared + 1
        self._last = time.perf_counter()

    def flush(self) -> None:
        self._last = -math.inf
        self._submit()

    def _submit(self) -> None:
        if self._held:
            native.submit(self._gpu, self._held)
            self._held = []  # only now, since earlier runs have given out their results and must not be lost
