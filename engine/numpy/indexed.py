"""`x[i]` for an integer that a transform traces, such as a loop's counter.

It is a view, as in NumPy, but no outline can say where it lies. So it reads and writes through its owner.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from twinshade.core.arrays import Array
from twinshade.core.context import Context, current
from twinshade.core.graph import Node
from twinshade.functions import indexing
from twinshade.numpy.arrays import ndarray
from twinshade.numpy.memory import Memory, Place, address
from twinshade.shared.dtypes import HostArray
from twinshade.shared.errors import IndexingError

Key = tuple[Any, ...]


def is_traced_integer(x: Any) -> bool:
    return type(x) is Array and x._node.abstract and not x.ndim and x.dtype.kind in "iu"


def view_at(owner: ndarray, entries: Key, checked: Key) -> ndarray:
    """`checked` is the same key, for the engine's functions."""
    outline = owner._outline[(*(0 if type(x) is Array else x for x in entries), *[...] * (... not in entries))]
    memory = Indexed(owner, entries, checked)
    view = ndarray._of(memory.value)
    view._memory, view._base = memory, owner if owner._base is None else owner._base
    spans = sorted((abs(stride), n) for stride, n in zip(outline.strides, outline.shape, strict=True) if n > 1)
    if all(0 < step * (n - 1) < wider for (step, n), (wider, _) in pairwise([*spans, (np.inf, 0)])):  # none repeats
        view._drawn = outline
        memory.lay_out(outline)
    return view


def _values(entries: Key) -> list[Any]:
    return [entry._node if type(entry) is Array else entry for entry in entries]


class Indexed(Memory):
    """Its views have NumPy's strides, which decide what is contiguous. Its `frame` is those without their gaps."""

    __slots__ = ("_checked", "_key", "_last", "_owner", "_strides", "_whole")

    def __init__(self, owner: ndarray, entries: Key, checked: Key) -> None:
        self._owner, self._whole, self._key = owner, owner[...], _values(entries)
        self._checked = tuple(entry.copy() if type(entry) is Array else entry for entry in checked)
        self._last: tuple[Context, tuple[Node, ...], Array] | None = None

    @property
    def value(self) -> Array:  # type: ignore[override]
        planes, last = self._whole._memory.value._planes, self._last
        if last is None or last[0] is not current() or last[1] != planes:
            last = self._last = current(), planes, self._whole._held()[self._checked].copy()
        return last[2]

    def is_at(self, owner: ndarray, entries: Key) -> bool:
        return owner is self._owner and _values(entries) == self._key

    def assign(self, value: Array) -> None:
        self._whole._write(indexing.setitem(self._whole._held(), self._checked, value))

    def lay_out(self, outline: HostArray) -> None:
        super().lay_out(np.empty_like(outline))
        self.start, self._strides = np.lib.array_utils.byte_bounds(outline)[0], outline.strides

    def place_of(self, outline: HostArray) -> Place:
        if not outline.size:
            return Place(self.frame, 0, outline.shape, outline.strides, outline.dtype)
        first = self._in_frame(at := address(outline))
        pairs = zip(outline.strides, outline.shape, strict=True)
        strides = tuple(self._in_frame(at + stride) - first if n > 1 else 0 for stride, n in pairs)
        return Place(self.frame, first, outline.shape, strides, outline.dtype)

    def _in_frame(self, at: int) -> int:
        rest, found = at - self.start, 0
        for stride, n, own in sorted(zip(self._strides, *self.frame[:2], strict=True), key=lambda x: -abs(x[0])):
            if n > 1:
                steps = min(max(rest // abs(stride), 0), n - 1)
                rest -= steps * abs(stride)
                found += own * (steps if stride > 0 else n - 1 - steps)
        if not 0 <= rest < self.frame[2].itemsize:
            raise IndexingError("these strides lead out of a view at a traced index; use them on the whole array")
        return found + rest
