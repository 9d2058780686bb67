"""NumPy's square brackets.

A key is taken in two steps. Its slices, integers and new axes select a box, in which the axes meant for
arrays stay whole. Those axes are then brought together, and gathered from or scattered to as one.
"""

import operator
from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.handles import as_view
from twinshade.core.recipes import remembered
from twinshade.functions import bounding, logic, sets
from twinshade.functions.gathering import check_index, gather_block, host_indices, locate
from twinshade.functions.scattering import as_update, as_values, scatter_block
from twinshade.functions.sets import count_chosen
from twinshade.functions.shaping import moveaxis, regrouped, reshape, stretch, with_rank
from twinshade.functions.slicing import Span, read_box, span_of, write_box
from twinshade.shared.dtypes import BOOL
from twinshade.shared.errors import ArgumentError, DTypeError, IndexingError, ShapeError, TraceError
from twinshade.shared.ops.views import along
from twinshade.shared.sizes import Size

_OP, _ASSIGNMENT = "index", "assignment"
_PLAIN = frozenset((int, type(None)))


def _entry(item: Any) -> Any:
    """One part of a key as None, Ellipsis, a slice, an int or an array."""
    if item is None or item is ... or type(item) in (int, Size, slice, Array):
        return item
    try:
        given = host_indices(_OP, item)
    except (DTypeError, ShapeError):
        if hasattr(item, "__index__") and not hasattr(item, "__len__"):
            return operator.index(item)
        raise IndexingError(
            f"{_OP}: cannot index with {item!r}; use integers, slices, ..., None, or arrays of integers or bools"
        ) from None
    return int(given) if not given.ndim and given.dtype.kind in "iu" else given


def _is_array(entry: Any) -> bool:
    return isinstance(entry, Array | np.ndarray)


def _is_mask(entry: Any) -> bool:
    return _is_array(entry) and entry.dtype.kind == "b"


def _axes_used(entry: Any) -> int:
    return entry.ndim if _is_mask(entry) else int(entry is not None and entry is not ...)


def _span(entry: slice, n: int) -> Span:
    try:
        return span_of(n, entry)
    except TraceError:
        raise
    except TypeError:
        raise DTypeError(f"{_OP}: the parts of {entry} must be integers or None") from None
    except ValueError:
        raise ArgumentError(f"{_OP}: the step of {entry} must not be 0") from None


class _Selection:
    """What a key selects in an array.

    `box` is the array's part within `spans`. It has `shape`, with the axes for `arrays` at `start` to `stop`.
    """

    def __init__(self, x: Array, key: Any) -> None:
        entries = [_entry(item) for item in (key if isinstance(key, tuple) else (key,))]
        spare, ellipses = x.ndim - sum(map(_axes_used, entries)), sum(entry is ... for entry in entries)
        if spare < 0 or ellipses > 1:
            raise IndexingError(
                f"{_OP}: too many indices for shape {x.shape}; give at most {x.ndim}, and one ... at most"
            )
        self._x = x
        self.spans: list[Span] = []
        self.arrays: list[Any] = []
        self._shape: list[int] = []  # of the box, before its axes move
        self._axes: list[int] = []
        self.run = 1  # the elements in the last axes, for as long as they are taken whole
        for entry in entries if ellipses else [*entries, ...]:
            count = spare if entry is ... else _axes_used(entry)
            self._add(entry, x.shape[len(self.spans) : len(self.spans) + count])
        # The arrays' axes stay where they are if no other part of the key is between them, and else go first.
        places = [place for place, entry in enumerate(entries) if _is_array(entry) or type(entry) in (int, Size)]
        self.start = self._axes[0] if self.arrays and places[-1] - places[0] < len(places) else 0
        self.stop = self.start + len(self._axes)
        others = [n for axis, n in enumerate(self._shape) if axis not in self._axes]
        self.shape = (*others[: self.start], *(self._shape[axis] for axis in self._axes), *others[self.start :])

    @cached_property
    def box(self) -> Array:
        return self._box_of(self._x)

    def _box_of(self, x: Array) -> Array:
        box = regrouped(read_box(x, self.spans), tuple(self._shape))
        return moveaxis(box, self._axes, range(self.start, self.stop)) if self._axes else box

    def gathered(self, x: Array, places: Array) -> Array:
        """What the key would select from another array of the same shape."""
        return gather_block(_OP, self._box_of(x), places, self.start, self.stop)

    def _add(self, entry: Any, sizes: tuple[int, ...]) -> None:
        is_whole = (
            entry is None or entry is ... or (type(entry) is slice and entry.start is entry.stop is entry.step is None)
        )
        self.run = self.run * prod(sizes) if is_whole else 1
        if type(entry) in (int, Size):
            check_index(_OP, entry, sizes[0])
            self.spans.append(Span(entry + sizes[0] if entry < 0 else entry, 1, 1))
        elif isinstance(entry, slice):
            self.spans.append(_span(entry, sizes[0]))
            self._shape.append(self.spans[-1].length)
        elif _is_array(entry):
            if _is_mask(entry) and any(n not in (0, m) for n, m in zip(entry.shape, sizes, strict=True)):
                raise IndexingError(f"{_OP}: a mask of shape {entry.shape} must match the axes it covers, {sizes}")
            self.spans += (Span(0, 1, n) for n in (entry.shape if _is_mask(entry) else sizes))
            self.arrays.append(entry)
            self._axes.append(len(self._shape))
            self._shape.append(entry.size if _is_mask(entry) else prod(sizes))
        else:
            self.spans += (Span(0, 1, n) for n in sizes)
            self._shape += [1] if entry is None else sizes

    def places(self, outside: str) -> Array:
        indices = [
            (sets if type(entry) is Array else np).flatnonzero(entry) if _is_mask(entry) else entry
            for entry in self.arrays
        ]
        return locate(_OP, indices, self.shape[self.start : self.stop], outside)

    def write(self, box: Array) -> Array:
        """The array with new values for the box."""
        restored = moveaxis(box, range(self.start, self.stop), self._axes) if self._axes else box
        return write_box(self._x, self.spans, regrouped(restored, tuple([span.length for span in self.spans])))


def _as_options(key: Any, indices: list[Array]) -> tuple[Any, ...] | None:
    """A key as a recipe's options, with tuples for its slices. Its arrays of integers go to the list instead."""
    parts = []
    for item in key if type(key) is tuple else (key,):
        if type(item) is slice:
            item = item.start, item.stop, item.step
            if not _PLAIN.issuperset(map(type, item)):
                return None
        elif type(item) is Array and item.dtype.kind in "iu":
            indices.append(item)
            item = Array
        elif type(item) not in _PLAIN and item is not ...:
            return None
        parts.append(item)
    return tuple(parts)


def _as_key(parts: tuple[Any, ...], indices: Sequence[Array]) -> tuple[Any, ...]:
    rest = iter(indices)
    return tuple([slice(*part) if type(part) is tuple else next(rest) if part is Array else part for part in parts])


def _read_at(parts: tuple[Any, ...], x: Array, *indices: Array) -> Array:
    return _read(_Selection(x, _as_key(parts, indices)))


def _leading_mask(x: Array, key: Any) -> Array | None:
    """The key, if it is nothing but a mask on the device that fits the first axes."""
    mask = key[0] if type(key) is tuple and len(key) == 1 else key
    return mask if type(mask) is Array and mask.dtype is BOOL and mask.shape == x.shape[: mask.ndim] else None


def _rows_chosen(rank: int, x: Array, places: Array) -> Array:
    return gather_block(_OP, x, locate(_OP, [places], (prod(x.shape[:rank]),), "clamp"), 0, rank)


def getitem(x: Array, key: Any) -> Array:
    """`x[key]`."""
    indices: list[Array] = []
    if (parts := _as_options(key, indices)) is not None:
        found = remembered(_read_at, parts, x, *indices)
        return found if indices else as_view(x, found)
    if (mask := _leading_mask(x, key)) is not None:
        return remembered(_rows_chosen, mask.ndim, x, count_chosen(mask).places)
    return _read(_Selection(x, key))


def _read(chosen: _Selection) -> Array:
    if not chosen.arrays:
        return chosen.box
    return gather_block(_OP, chosen.box, chosen.places("clamp"), chosen.start, chosen.stop)


def _fitted(values: Array, rank: int) -> Array:
    """Values of at least a rank, and of no more if their extra leading axes have size 1."""
    if (extra := values.ndim - rank) <= 0:
        return with_rank(values, rank) if extra else values
    return reshape(values, values.shape[extra:]) if prod(values.shape[:extra]) == 1 else values


def _masked(box: Array, mask: Any, values: Array, axis: int) -> Array:
    """`box` with `values` where a mask of one axis holds. Each place counts the mask to find its own, so none sorts."""
    if values.shape[axis] == 1:  # every place gets the same, so their number does not matter and is not read
        return remembered(_filled, axis, box, as_array(mask, _ASSIGNMENT), values)
    chosen = count_chosen(mask)
    values = stretch(_ASSIGNMENT, values, along(box.shape, axis, chosen.count))
    return remembered(_spread, axis, box, as_array(mask, _ASSIGNMENT), values, chosen.seen) if chosen.count else box


def _filled(axis: int, box: Array, mask: Array, values: Array) -> Array:
    trailing = (1,) * (box.ndim - axis - 1)
    return logic.where(reshape(mask, (mask.size, *trailing)), stretch(_ASSIGNMENT, values, box.shape), box)


def _spread(axis: int, box: Array, mask: Array, values: Array, seen: Array) -> Array:
    return _filled(axis, box, mask, gather_block(_ASSIGNMENT, values, bounding.maximum(seen - 1, 0), axis, axis + 1))


def setitem(x: Array, key: Any, value: ArrayLike) -> Array:
    """What `x` becomes by `x[key] = value`."""
    indices: list[Array] = []
    if (parts := _as_options(key, indices)) is not None:
        return remembered(_written_at, parts, x, as_values(_ASSIGNMENT, value, x), *indices)
    if (mask := _leading_mask(x, key)) is not None:
        rows = regrouped(x, (mask.size, *x.shape[mask.ndim :]))
        return regrouped(_masked(rows, mask, _fitted(as_values(_ASSIGNMENT, value, x), rows.ndim), 0), x.shape)
    return _written(_Selection(x, key), x, as_values(_ASSIGNMENT, value, x))


def _written_at(parts: tuple[Any, ...], x: Array, values: Array, *indices: Array) -> Array:
    return _written(_Selection(x, _as_key(parts, indices)), x, values)


def _written(chosen: _Selection, x: Array, values: Array) -> Array:
    rank, start, stop = len(chosen.shape), chosen.start, chosen.stop
    if not chosen.arrays:
        return chosen.write(stretch(_ASSIGNMENT, _fitted(values, rank), chosen.shape))
    first, *others = chosen.arrays
    if _is_mask(first) and not others:
        return chosen.write(_masked(chosen.box, first, _fitted(values, rank), start))
    places = chosen.places("drop")
    values = _fitted(values, rank - (stop - start) + places.ndim)
    new = chosen.write(scatter_block(_ASSIGNMENT, chosen.box, places, values, start, stop, "set"))
    count = places.size * prod(chosen.shape[:start] + chosen.shape[stop:])
    return as_update(x, new, count, lambda y: chosen.gathered(y, places), chosen.run)
