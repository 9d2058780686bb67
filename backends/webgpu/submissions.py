"""When dispatches go to the device. A submission costs the host as much as recording six dispatches.

Every command buffer is submitted as soon as it is recorded, since wgpu leaks one that never is.
"""

import math
import time
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from twinshade.shared.dtypes import HostArray

from . import native

_BURST_GAP = 5e-4  # seconds between runs, below which the host is what they wait for
_FIRST_SHARED = 3  # runs in a burst's second submission. Each later one takes one more, so the device seldom waits
_PIECE = 16  # dispatches that a device gets on with while the next are recorded
_MOST_SHARED = 96  # dispatches


class Pages:
    """A plan's uniform buffer, with room for the values of several runs, so that those can share a submission."""

    def __init__(self, buffer: Any, count: int, words: int) -> None:
        self.buffer, self.words = buffer, np.zeros((count, words), np.uint32)
        self.sent = self.used = 0  # pages
        self.offset = 0  # of the latest, in bytes


class Submissions:
    """In a burst of short runs, several share a submission. Whatever else uses the queue must `flush` first."""

    def __init__(self, gpu: Any) -> None:
        self._gpu = gpu
        self._held: deque[list[native.Dispatch]] = deque([[]])  # a list for each submission; the last is open
        self._work = 0.0  # of the open one, as a share of what a watchdog allows
        self._unsent: set[Pages] = set()
        self._shared = self._room = 0  # runs in the coming submission, and how many of them are still to come
        self._unawaited = 0  # dispatches since the last flush
        self._last = -math.inf

    def turn_page(self, pages: Pages, words: HostArray) -> None:
        if pages.used == len(pages.words):
            self.submit(everything=True)
            pages.sent = pages.used = 0
        pages.words[pages.used], pages.offset = words, pages.used * words.nbytes
        pages.used += 1
        self._unsent.add(pages)

    def hold(self, dispatches: Sequence[native.Dispatch], shares: Sequence[float], work: float) -> None:
        """Take a run, whose launches have `shares` that sum to `work`. From here on, no failure loses it."""
        is_alone = time.perf_counter() - self._last > _BURST_GAP
        if is_alone:
            self._shared, self._room = _FIRST_SHARED - 1, 1
        piece = max(_PIECE, self._unawaited // 8)  # a host that is far ahead of its reads gains nothing from pieces
        cuts = range(piece, len(dispatches) - piece // 2 if is_alone else 0, piece)
        self._unawaited += len(dispatches)
        if cuts or self._work + work > 1:
            for number, (dispatch, share) in enumerate(zip(dispatches, shares, strict=True)):
                if number in cuts or self._work + share > 1:
                    self._close()
                self._held[-1].append(dispatch)
                self._work += share
        else:
            self._held[-1] += dispatches
            self._work += work
        self._room -= 1
        if self._room <= 0 or len(dispatches) >= _PIECE or len(self._held[-1]) >= _MOST_SHARED or work > 1 / 8:
            self._close()
            self._shared = self._room = self._shared + 1

    def submit(self, everything: bool = False) -> None:
        """Send the submissions that are closed."""
        if everything:
            self._close()
        if everything or len(self._held) > 1:
            for pages in self._unsent:
                fresh = pages.words[pages.sent : pages.used]
                native.write(self._gpu, pages.buffer, pages.sent * pages.words[0].nbytes, fresh)
                pages.sent = pages.used
            self._unsent.clear()
        while len(self._held) > 1:
            native.submit(self._gpu, self._held[0])
            self._held.popleft()  # only now, since these runs have given out their results and must not be lost
        self._last = time.perf_counter()

    def flush(self) -> None:
        self.submit(everything=True)
        self._last, self._unawaited = -math.inf, 0

    def _close(self) -> None:
        if self._held[-1]:
            self._held.append([])
            self._work = 0
