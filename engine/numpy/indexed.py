"""`x[i]` for an integer that a transform traces, such as a loop's counter.

It is a view, as in NumPy, but no outline can say where it lies. So it reads and writes through its owner.
"""

from typing import Any

from twinshade.core.arrays import Array
from twinshade.core.context import Context, current
from twinshade.core.graph import Node
from twinshade.functions import indexing
from twinshade.numpy.arrays import ndarray
from twinshade.numpy.memory import Memory

Key = tuple[Any, ...]


def _values(entries: Key) -> list[Any]:
    return [entry._node if type(entry) is Array else entry for entry in entries]


class Indexed(Memory):
    __slots__ = ("_checked", "_key", "_last", "_owner", "_whole")

    def __init__(self, owner: ndarray, entries: Key, checked: Key) -> None:
        """`checked` is the same key, for the engine's functions."""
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
