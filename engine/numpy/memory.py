"""What views share: one `Array`, whose handle is rebound at each write.

A view is described by its *outline*, a NumPy array whose memory is never touched and so is never backed. NumPy works
out its offset and strides. Here those become a box of the current value where they can, and else a list of places.
"""

import ctypes
from collections.abc import Callable, Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array, scalar_node
from twinshade.core.context import PLAIN, current
from twinshade.core.recipes import Planes, Recipe, follow, traced
from twinshade.functions.scattering import as_update
from twinshade.functions.shaping import stretch
from twinshade.functions.slicing import Span, as_shifts, locate, read_box, read_region, write_box, write_region
from twinshade.shared import dtypes
from twinshade.shared.definitions.op import Spec
from twinshade.shared.dtypes import BOOL, INT32, UINT8, DType, HostArray
from twinshade.shared.errors import DTypeError, IndexingError, TraceError
from twinshade.shared.ops.views import Region
from twinshade.shared.shapes import Shape

_word_at, _DATA = ctypes.c_size_t.from_address, object.__basicsize__  # NumPy's ABI puts the pointer after the header
_SHIFT = Spec((), INT32)

Frame = tuple[Shape, Shape, DType]  # the shape, strides and dtype of an outline


def address(outline: HostArray) -> int:
    return _word_at(id(outline) + _DATA).value


class Memory:
    """Once it has an outline, that is its `frame`, which lies at the address `start`."""

    __slots__ = ("frame", "start", "trace", "value")

    def __init__(self, value: Array) -> None:
        self.value, self.trace = value, current().used

    def lay_out(self, outline: HostArray) -> None:
        self.start, self.frame = address(outline), (outline.shape, outline.strides, outline.dtype)

    def place_of(self, outline: HostArray) -> "Place":
        return _place(self.frame, address(outline) - self.start, outline.shape, outline.strides, outline.dtype)

    def assign(self, value: Array) -> None:
        if (trace := current().used) is not None and trace is not self.trace:
            raise TraceError(
                "a jitted function writes to an array that was made outside it. It is traced once, however often it "
                "runs, so write to a copy and return that"
            )
        self.value._assign(value)

    def write(self, place: "Place", values: Array) -> None:
        """The values have the view's dtype, and broadcast to its shape."""
        x, node, imag = self.value, values._node, values._imag
        # Only outside transforms, which must see the ops and check the write.
        recipe = place.writer(node.spec) if current() is PLAIN else None
        if recipe is None:
            self.assign(_written(place, x, values))
        else:
            nodes = [x._node, node] if x._imag is None else [x._node, x._imag, node]
            x._become(*follow(recipe, nodes if imag is None else [*nodes, imag]))


class Place:
    """Which part of a memory a view is, and the recipes that read and write it.

    Boxes that differ only in where they start share their recipes, so a loop over rows traces them once.
    """

    __slots__ = ("_reader", "_writers", "dtype", "frame", "is_turned", "offset", "shape", "strides")

    def __init__(self, frame: Frame, offset: int, shape: Shape, strides: Shape, dtype: DType) -> None:
        self.frame, self.offset, self.shape, self.strides, self.dtype = frame, offset, shape, strides, dtype
        self.is_turned = _form(frame, shape, strides, dtype)[0]
        self._reader: Recipe | None = None
        self._writers: dict[Spec, Recipe | None] = {}

    def planes(self, x: Array) -> Planes:
        """The view's elements, from its memory's value. Only outside every transform."""
        if self._reader is None:
            self._reader = self._recipe(None)
            if self._reader is None:
                found = _read(self, x)
                return found._node, found._imag
        return follow(self._reader, [x._node] if x._imag is None else [x._node, x._imag])

    def read(self, x: Array) -> Array:
        return Array(*self.planes(x)) if current() is PLAIN else _read(self, x).copy()

    def writer(self, values: Spec) -> Recipe | None:
        if values not in self._writers:
            self._writers[values] = self._recipe(values)
        return self._writers[values]

    def _recipe(self, values: Spec | None) -> Recipe | None:
        _, steps, moves = _form(self.frame, self.shape, self.strides, self.dtype)
        start, rest = divmod(self.offset, self.dtype.itemsize)
        if moves is not None and not rest and (found := _box(self.frame[0], steps, start, self.shape, moves)):
            recipe = _box_recipe(found[0], self.dtype, values)
            return recipe and recipe.ending_with([scalar_node(count, INT32, "slice") for count in found[1]])
        specs = _specs(self.frame[0], self.frame[2]) + ([] if values is None else _specs(values.shape, self.dtype))
        return traced(_read if values is None else _written, self, specs)


_place = lru_cache(maxsize=8192)(Place)


@lru_cache(maxsize=4096)
def _form(frame: Frame, shape: Shape, strides: Shape, dtype: DType) -> tuple[bool, Shape, list[int] | None]:
    """Whether a view's axes lie in another order than their own. Then its memory's strides and its own, in elements."""
    size, own = frame[2].itemsize, [stride if n > 1 else 0 for stride, n in zip(strides, shape, strict=True)]
    sizes = [abs(stride) for stride in own if stride]
    is_plain = dtype == frame[2] and 0 not in shape and not any(stride % size for stride in own)
    moves = [stride // size for stride in own] if is_plain else None
    return sizes != sorted(sizes, reverse=True), tuple([stride // size for stride in frame[1]]), moves


def _specs(shape: Shape, dtype: DType) -> list[Spec | None]:
    own = dtypes.exact(dtype)
    return [Spec(shape, dtypes.floating(own)), None] if own.kind == "c" else [Spec(shape, own)]


@lru_cache(maxsize=8192)
def _box_recipe(box: "_Box", dtype: DType, values: Spec | None) -> Recipe | None:
    specs = _specs(box.frame, dtype) + ([] if values is None else _specs(values.shape, dtype))
    return traced(_Box.read if values is None else _Box.write, box, specs + [_SHIFT] * len(box.region.moves))


def _read(place: Place, x: Array) -> Array:
    if 0 in place.shape:
        return ts.zeros(place.shape, dtypes.exact(place.dtype))
    source, (part, counts), _ = _find(x, place)
    return part.read(source, *as_shifts(counts))


def _written(place: Place, x: Array, values: Array) -> Array:
    if 0 in place.shape:
        stretch("assignment", values, place.shape)
        return x
    source, (part, counts), restore = _find(x, place)
    return restore(part.write(source, values, *as_shifts(counts)))


def _find(x: Array, place: Place) -> tuple[Array, "_Part", Callable[[Array], Array]]:
    """An array in the view's dtype, the view's part of that, and the way from such an array to a value."""
    offset, shape, own, dtype = place.offset, place.shape, place.strides, place.dtype
    steps = _form(place.frame, shape, own, dtype)[1]
    size, strides = x.itemsize, [stride if n > 1 else 0 for stride, n in zip(own, shape, strict=True)]
    if not any(stride % size for stride in strides):
        view = offset // size, shape, [stride // size for stride in strides]
        if x.dtype == dtype and not offset % size:
            return x, _part(x.shape, steps, *view), lambda new: new
        if x.dtype.kind == "c" and x.real.dtype == dtype and not offset % dtype.itemsize:
            part = _part(x.shape, steps, *view)
            if offset % size:
                return x.imag, part, lambda new: Array(x._node, new._node)
            return x.real, part, lambda new: Array(new._node, x._imag)
    size = dtype.itemsize
    if any(stride % size for stride in strides):
        raise DTypeError(f"view: strides {own} are not multiples of the size of {dtype}")
    line = _Line(x.shape, steps)
    octets = _to_bytes(line.of(x))
    used = [Span(offset % size, 1, (octets.size - offset % size) // size * size)]
    source = _from_bytes(read_box(octets, used), dtypes.exact(dtype))
    part = _part(source.shape, (1,), offset // size, shape, [stride // size for stride in strides])
    return source, part, lambda new: line.back(_from_bytes(write_box(octets, used, _to_bytes(new)), x.dtype))


class _Line(NamedTuple):
    """Between an array and its elements in the order of memory."""

    shape: Shape
    steps: Shape

    @property
    def order(self) -> list[int]:
        return sorted(range(len(self.shape)), key=lambda axis: -self.steps[axis])

    def of(self, x: Array) -> Array:
        return _permuted(x, self.order).reshape(-1)

    def back(self, line: Array) -> Array:
        return _permuted(line.reshape([self.shape[axis] for axis in self.order]), _inverse(self.order))


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def _permuted(x: Array, order: list[int]) -> Array:
    return x if order == sorted(order) else ts.permute_dims(x, order)


def _shaped(x: Array, shape: Sequence[int]) -> Array:
    return x if x.shape == tuple(shape) else x.reshape(shape)


class _Box(NamedTuple):
    """A region of `frame`. That is the array's shape, or with a `line` another shape of its memory."""

    frame: Shape
    region: Region
    axes: Shape  # the view's that move, in the order of the frame's
    shape: Shape
    line: _Line | None = None

    def _framed(self, x: Array) -> Array:
        return x if self.line is None else self.line.of(x).reshape(self.frame)

    @property
    def _distinct(self) -> list[int]:
        """The view's shape, less the axes along which it repeats."""
        return [n if axis in self.axes else 1 for axis, n in enumerate(self.shape)]

    def read(self, x: Array, *shifts: Array) -> Array:
        box = read_region(self._framed(x), self.region, *shifts)
        if list(self.axes) != sorted(self.axes):
            box = _permuted(_shaped(box, [self.shape[axis] for axis in self.axes]), _inverse(self.axes))
        box = _shaped(box, self._distinct)
        return box if box.shape == self.shape else ts.broadcast_to(box, self.shape)

    def write(self, x: Array, values: Array, *shifts: Array) -> Array:
        values = stretch("assignment", values, self.shape)
        if prod(self._distinct) != values.size:  # the last of the repeats wins
            values = values[tuple([slice(-n, None) for n in self._distinct])]
        if list(self.axes) != sorted(self.axes):
            moving = _shaped(values, [self.shape[axis] for axis in sorted(self.axes)])
            values = _permuted(moving, _inverse(_inverse(self.axes)))
        new = write_region(self._framed(x), _shaped(values, self.region.kept(self.region.shape)), self.region, *shifts)
        if self.line is None:
            return new
        return as_update(x, self.line.back(new), prod(self.shape), lambda y: self.read(y, *shifts))


class _Places(NamedTuple):
    """Any other view, such as a diagonal or overlapping windows."""

    line: _Line
    places: Array

    def read(self, x: Array) -> Array:
        return self.line.of(x)[self.places]

    def write(self, x: Array, values: Array) -> Array:
        values = stretch("assignment", values, self.places.shape)
        new = ts.scatter_along_axis(self.line.of(x), self.places.ravel(), values.ravel(), axis=0)
        return as_update(x, self.line.back(new), self.places.size, self.read)


_Part = tuple[Any, list[int]]  # a box with the counts of its shifts, or places


def _box(frame: Shape, steps: Shape, offset: int, shape: Shape, strides: Sequence[int]) -> _Part | None:
    if not 0 <= offset < prod(frame):
        return None
    spans = [Span(offset // step % n, 1, 1) for n, step in zip(frame, steps, strict=True)]
    found: dict[int, int] = {}
    for axis, (n, stride) in enumerate(zip(shape, strides, strict=True)):
        if stride:
            fitting = [(step, k) for k, step in enumerate(steps) if frame[k] > 1 and not stride % step]
            step, k = max(fitting, default=(0, 0))
            if not step or k in found or not 0 <= spans[k].start + stride // step * (n - 1) < frame[k]:
                return None
            spans[k], found[k] = Span(spans[k].start, stride // step, n), axis
    region, counts = locate(spans, frame)
    if region.shape != shape and prod(region.shape) < prod(frame):  # so that a row or an element needs no reshape
        region = region._replace(dropped=tuple([k for k in range(len(frame)) if k not in found]))
    return _Box(frame, region, tuple([found[k] for k in sorted(found)]), shape), counts


def _part(whole: Shape, steps: Shape, offset: int, shape: Shape, strides: Sequence[int]) -> _Part:
    size, reaches = prod(whole), [stride * (n - 1) for stride, n in zip(strides, shape, strict=True)]
    if offset + sum(n for n in reaches if n < 0) < 0 or offset + sum(n for n in reaches if n > 0) >= size:
        raise IndexingError(f"a view of shape {shape} reaches outside its {size} elements; give smaller strides")
    if (box := _box(whole, steps, offset, shape, strides)) is not None:
        return box
    line = _Line(whole, steps)
    own = sorted({1, *(abs(stride) for stride in strides if stride)}, reverse=True)
    pairs = list(zip([size, *own], own, strict=False))
    for frame, by in ((size,), (1,)), (tuple([a // b for a, b in pairs]), tuple(own)):
        if prod(frame) == size and (box := _box(frame, by, offset, shape, strides)) is not None:
            return box[0]._replace(line=line), box[1]
    indices = ts.indices(shape, sparse=True)
    places = sum((i * stride for i, stride in zip(indices, strides, strict=True)), ts.asarray(offset))
    return _Places(line, places), []


def _unsigned(size: int) -> DType:
    return dtypes.exact(np.dtype(f"u{size}"))


def _to_bytes(line: Array) -> Array:
    if line.dtype.kind == "c":
        line = ts.stack([line.real, line.imag], axis=1).reshape(-1)
    words = line.view(_unsigned(line.itemsize))
    return (words[:, None] >> (8 * ts.arange(words.itemsize)).astype(words.dtype)).astype(UINT8).reshape(-1)


def _from_bytes(octets: Array, dtype: DType) -> Array:
    if dtype.kind == "c":
        parts = _from_bytes(octets, dtypes.floating(dtype))
        return Array(parts[::2]._node, parts[1::2]._node)
    rows, words = octets.reshape(-1, dtype.itemsize), _unsigned(dtype.itemsize)
    total = rows[:, 0].astype(words)
    for n in range(1, dtype.itemsize):
        total |= rows[:, n].astype(words) << 8 * n
    return total != 0 if dtype is BOOL else total.view(dtype)
