"""Square brackets, of an array and of its `flat`."""

import operator
from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.core.context import PLAIN, current
from twinshade.core.graph import data_node
from twinshade.core.recipes import remembered
from twinshade.functions import indexing
from twinshade.numpy.arrays import Scalar, ndarray, xp
from twinshade.numpy.chosen import whole_under
from twinshade.numpy.indexed import Indexed, is_traced_integer, view_at
from twinshade.numpy.operands import cast, holds_arrays, require, result, supported, value, wrap
from twinshade.shared.dtypes import BOOL, INT32, DType
from twinshade.shared.errors import DTypeError, IndexingError
from twinshade.shared.shapes import Shape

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
    if type(key) in _BASIC:
        return (key,), True
    entries = key if isinstance(key, tuple) else (key,)
    for entry in entries:
        if type(entry) not in _BASIC:
            entries = tuple(map(_entry, entries))
            return entries, _BASIC.issuperset(map(type, entries))
    return entries, True


def in_range(*pairs: tuple[Array, int]) -> list[Array]:
    """Arrays of indices on the device as int32, once each is checked against the size of its axis."""
    for indices, _ in pairs:
        if indices.dtype.kind not in "iu":
            raise IndexingError(f"arrays used as indices must be of integer (or boolean) type, not {indices.dtype}")
    if used := [pair for pair in pairs if pair[0].size]:
        arrays, sizes = zip(*used, strict=True)
        message = f"an index is out of bounds for an axis with size {' or '.join(map(str, sizes))}"
        require(remembered(_are_within, sizes, *arrays), IndexingError, message)
    return [remembered(_narrowed, None, indices) for indices, _ in pairs]


def _are_within(sizes: Shape, *arrays: Array) -> Array:
    flags = (ts.all(value((wrap(x) >= -n) & (wrap(x) < n))) for x, n in zip(arrays, sizes, strict=True))
    return reduce(operator.and_, flags)


def _narrowed(_: None, indices: Array) -> Array:
    return indices.astype(INT32)


def _checked_key(x: ndarray, entries: tuple[Any, ...]) -> tuple[Any, ...]:
    """The key for the engine's functions, which check the indices that the host has and no others."""
    arrays = [isinstance(entry, Array | np.ndarray) for entry in entries]
    masks = [is_array and entry.dtype.kind == "b" for entry, is_array in zip(entries, arrays, strict=True)]
    used = [e.ndim if is_mask else e is not None and e is not ... for e, is_mask in zip(entries, masks, strict=True)]
    if sum(used) > x.ndim or sum(entry is ... for entry in entries) > 1:
        raise IndexingError(f"too many indices for an array of shape {x.shape}; give {x.ndim}, and one ... at most")
    unchecked, axis = {}, 0
    for n, (entry, is_array, is_mask, count) in enumerate(zip(entries, arrays, masks, used, strict=True)):
        if is_array and entry.dtype.kind not in "biu":
            raise IndexingError(f"arrays used as indices must be of integer (or boolean) type, not {entry.dtype}")
        if type(entry) is Array and not is_mask:
            unchecked[n] = entry, x.shape[axis]
        axis += x.ndim - sum(used) if entry is ... else count
    checked = dict(zip(unchecked, in_range(*unchecked.values()), strict=True))
    return tuple([checked.get(n, entry) for n, entry in enumerate(entries)])


def _whole_mask(x: ndarray, entries: tuple[Any, ...]) -> Array | None:
    """The key, if it is a mask on the device with a flag for each element, outside every transform."""
    mask = entries[0]
    is_mask = len(entries) == 1 and type(mask) is Array and mask.dtype is BOOL and current() is PLAIN
    return mask if is_mask and mask.ndim and mask.shape == x.shape else None


def _where(_: None, mask: Array, new: Array, old: Array) -> Array:
    return ts.where(mask, new, old)


def _under(mask: Array, values: Any, dtype: DType) -> Array | None:
    """Values that need not be counted: one for all, or those that the same mask chose."""
    if type(values) is ndarray and (whole := whole_under(values._memory, mask)) is not None:
        return cast(whole, supported(dtype))
    return value(values, dtype) if type(values) in (Scalar, int, float) else None


def _is_traced_view(entries: tuple[Any, ...]) -> bool:
    return all(type(entry) in _BASIC or is_traced_integer(entry) for entry in entries)


def getitem(x: ndarray, key: Any) -> Any:
    entries, is_basic = _entries(key)
    if not is_basic:
        if (mask := _whole_mask(x, entries)) is not None:
            return ndarray._chosen(x._held().copy(), mask.copy())
        checked = _checked_key(x, entries)
        is_element = len(entries) == x.ndim and all(type(entry) in (int, Array) for entry in entries)
        if _is_traced_view(entries) and not is_element and x.size:
            return view_at(x, entries, checked)
        return result(x._held()[checked])
    if not entries and not x.ndim:
        return result(x)
    if ... in entries:
        return x._view(x._outline[entries])
    outline = x._outline[(*entries, ...)]  # with an ellipsis, NumPy never reads an element
    if outline.ndim:
        return x._view(outline)
    held = x._memory.value
    if x._is_whole and held._node.host is not None and held._imag is None and current() is PLAIN:
        return Scalar._of(Array(data_node(held._node.host[(*entries, ...)].copy())))
    return Scalar._of(x._memory.place_of(outline).read(held))


def setitem(x: ndarray, key: Any, values: Any) -> None:
    entries, is_basic = _entries(key)
    if not is_basic:
        through = values._memory if type(values) is ndarray and values._is_whole else None
        if type(through) is Indexed and _is_traced_view(entries) and through.is_at(x, entries):
            return  # as `x[i] += 1` ends
        if (mask := _whole_mask(x, entries)) is not None and (new := _under(mask, values, x.dtype)) is not None:
            x._write(remembered(_where, None, mask, new, x._held()))
        else:
            x._write(indexing.setitem(x._held(), _checked_key(x, entries), value(values, x.dtype)))
        return
    if type(x) is Scalar:  # it does take a mask, since clients of the Array API standard write so to a reduction
        raise DTypeError("a scalar cannot be written to; make it an array with asarray")
    part = x if entries == (...,) else x._view(x._outline[entries if ... in entries else (*entries, ...)])
    is_own = type(values) is ndarray and values._memory is x._memory
    if is_own and values._place is part._locate() and part.flags.writeable:  # as `x[a:b] += 1` ends
        return
    given, rank = value(values, part.dtype), len(part.shape)
    if (extra := given.ndim - rank) > 0 and (rank or ... in entries) and all(n == 1 for n in given.shape[:extra]):
        given = given.reshape(given.shape[extra:])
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
