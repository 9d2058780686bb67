"""Square brackets, of an array and of its `flat`."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from twinshade.core.arrays import Array
from twinshade.functions import indexing
from twinshade.functions.shaping import stretch
from twinshade.numpy.arrays import Scalar, ndarray, xp
from twinshade.numpy.operands import (
    holds_arrays,
    require,
    result,
    value,
    wrap,
)
from twinshade.shared.dtypes import INT32
from twinshade.shared.errors import DTypeError, IndexingError

__all__ = ["flatiter"]

_BASIC = frozenset((int, slice, type(None), type(...)))


def _entry(item: Any) -> Any:
    """One part of a key: basic, or an array of ours or NumPy's."""
    if type(item) in _BASIC:
        return item
    if holds_arrays(item):
        x = value(item)
        if type(item) is Scalar and x.dtype.kind in "iu" and not x._node.abstract:
            return int(x)
        return x if x._node.host is None or x._imag is not None else x._node.host
    if isinstance(item, bool | np.ndarray) or not hasattr(item, "__index__"):
        host = np.asarray(item)
        return host if host.size or isinstance(item, np.ndarray) else host.astype(int)
    return operator.index(item)


def _entries(key: Any) -> tuple[tuple[Any, ...], bool]:
    """The parts of a key, and whether they make a view."""
    entries = key if isinstance(key, tuple) else (key,)
    if _BASIC.issuperset(map(type, entries)):
        return entries, True
    entries = tuple(map(_entry, entries))
    return entries, _BASIC.issuperset(map(type, entries))


def in_range(indices: Array, n: int) -> Array:
    """Indices on the device as int32, once they are checked against an axis."""
    if indices.dtype.kind not in "iu":
        raise IndexingError(f"arrays used as indices must be of integer (or boolean) type, not {indices.dtype}")
    if indices.size:
        given = wrap(indices)
        require((given >= -n) & (given < n), IndexingError, f"an index is out of bounds for an axis with size {n}")
    return indices.astype(INT32)


def _checked_key(x: ndarray, entries: tuple[Any, ...]) -> tuple[Any, ...]:
    """The key for the engine's functions, which check the indices that the host has and no others."""
    arrays = [isinstance(entry, Array | np.ndarray) for entry in entries]
    masks = [is_array and entry.dtype.kind == "b" for entry, is_array in zip(entries, arrays, strict=True)]
    used = [e.ndim if is_mask else e is not None and e is not ... for e, is_mask in zip(entries, masks, strict=True)]
    if sum(used) > x.ndim or sum(entry is ... for entry in entries) > 1:
        raise IndexingError(f"too many indices for an array of shape {x.shape}; give {x.ndim}, and one ... at most")
    key, axis = [], 0
    for entry, is_array, is_mask, count in zip(entries, arrays, masks, used, strict=True):
        if is_array and entry.dtype.kind not in "biu":
            raise IndexingError(f"arrays used as indices must be of integer (or boolean) type, not {entry.dtype}")
        key.append(in_range(entry, x.shape[axis]) if type(entry) is Array and not is_mask else entry)
        axis += x.ndim - sum(used) if entry is ... else count
    return tuple(key)


def _part(x: ndarray, entries: tuple[Any, ...]) -> ndarray:
    """The view that a basic key makes. With an ellipsis, NumPy never reads an element."""
    return x._view(x._outline[entries if ... in entries else (*entries, ...)])


def getitem(x: ndarray, key: Any) -> Any:
    entries, is_basic = _entries(key)
    if not is_basic:
        return result(x._held()[_checked_key(x, entries)])
    if not entries and not x.ndim:
        return result(x)
    part = _part(x, entries)
    return part if part._outline.ndim or ... in entries else result(part)


def _is_same_view(a: ndarray, b: Any) -> bool:
    return type(b) is ndarray and a._memory is b._memory and a._watched()[1] == b._watched()[1]


def setitem(x: ndarray, key: Any, values: Any) -> None:
    entries, is_basic = _entries(key)
    if not is_basic:
        x._write(indexing.setitem(x._held(), _checked_key(x, entries), value(values, x.dtype)))
        return
    if type(x) is Scalar:  # it does take a mask, since clients of the Array API standard write so to a reduction
        raise DTypeError("a scalar cannot be written to; make it an array with asarray")
    part = x if entries == (...,) else _part(x, entries)
    if _is_same_view(part, values) and part.flags.writeable:  # as `x[a:b] += 1` ends
        return
    given = value(values, x.dtype)
    if given.shape != part.shape:
        extra = given.ndim - part.ndim
        if extra > 0 and (part.ndim or ... in entries) and all(n == 1 for n in given.shape[:extra]):
            given = given.reshape(given.shape[extra:])
        given = stretch("assignment", given, part.shape)
    part._write(given)


class flatiter:
    """An array's elements in C order, to read and to write."""

    def __init__(self, base: ndarray) -> None:
        self.base, self.index = base, 0

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        if self.index >= len(self):
            raise StopIteration
        self.index += 1
        return self[self.index - 1]

    def copy(self) -> ndarray:
        return self.base.flatten()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self.copy().__array__(dtype, copy)

    def __eq__(self, other: object) -> Any:
        return self.copy() == other

    def __ne__(self, other: object) -> Any:
        return self.copy() != other

    def __getitem__(self, key: Any) -> Any:
        return self.copy()[key].copy()

    def __setitem__(self, key: Any, values: Any) -> None:
        is_view = self.base.flags.c_contiguous
        line, given = self.base.ravel() if is_view else self.copy(), xp.asarray(values, self.base.dtype)
        if given.size == 1:
            line[key] = given.reshape(())
        elif given.size:
            shape = line[key].shape
            line[key] = xp.resize(given, shape) if shape else given  # one element refuses several
        if not is_view:
            self.base[...] = line.reshape(self.base.shape)
