"""What views share: one `Array`, whose handle is rebound at each write.

A view is described by its *outline*, a NumPy array whose memory is never touched and so is never backed. NumPy works
out its offset and strides. Here those become a box of the current value where they can, and else a list of places.
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

import twinshade as ts
from twinshade.core import context
from twinshade.core.arrays import Array
from twinshade.core.recipes import remembered
from twinshade.functions.scattering import as_update
from twinshade.functions.slicing import Span, read_box, write_box
from twinshade.shared import dtypes
from twinshade.shared.dtypes import BOOL, UINT8, DType, HostArray
from twinshade.shared.errors import DTypeError, IndexingError, TraceError
from twinshade.shared.shapes import Shape


def address(outline: HostArray) -> int:
    return outline.__array_interface__["data"][0]


View = tuple[Shape, int, Shape, Shape, DType]  # a memory's steps; an outline's offset, shape, strides and dtype


class Memory:
    """`steps` are the strides of the value's axes, in elements. They and `start` are known once it has an outline."""

    __slots__ = ("start", "steps", "trace", "value")

    def __init__(self, value: Array) -> None:
        self.value, self.trace = value, context.current().used

    def lay_out(self, outline: HostArray) -> None:
        self.start, self.steps = address(outline), tuple([n // outline.itemsize for n in outline.strides])

    def assign(self, value: Array) -> None:
        if (trace := context.current().used) is not None and trace is not self.trace:
            raise TraceError(
                "a jitted function writes to an array that was made outside it. It is traced once, however often it "
                "runs, so write to a copy and return that"
            )
        self.value._assign(value)

    def _view(self, outline: HostArray) -> View:
        return self.steps, address(outline) - self.start, outline.shape, outline.strides, outline.dtype

    def read(self, outline: HostArray) -> Array:
        return remembered(_read, self._view(outline), self.value)

    def write(self, outline: HostArray, values: Array) -> None:
        if outline.size:
            self.assign(remembered(_written, self._view(outline), self.value, values))


def _read(view: View, x: Array) -> Array:
    *_, shape, _, dtype = view
    if 0 in shape:
        return ts.zeros(shape, dtypes.exact(dtype))
    source, part, _ = _find(x, *view)
    return part.read(source)


def _written(view: View, x: Array, values: Array) -> Array:
    source, part, restore = _find(x, *view)
    return restore(part.write(source, values))


def _find(
    x: Array, steps: Shape, offset: int, shape: Shape, own: Shape, dtype: DType
) -> tuple[Array, "_Box | _Places", Callable[[Array], Array]]:
    """An array in the view's dtype, the view's part of that, and the way from such an array to a value."""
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
    """A span of each axis of `frame`. That is the array's shape, or with a `line` another shape of its memory."""

    frame: Shape
    spans: list[Span]
    axes: list[int]  # the view's that move, in the order of the frame's
    shape: Shape
    line: _Line | None = None

    def _framed(self, x: Array) -> Array:
        return x if self.line is None else self.line.of(x).reshape(self.frame)

    @property
    def _distinct(self) -> list[int]:
        """The view's shape, less the axes along which it repeats."""
        return [n if axis in self.axes else 1 for axis, n in enumerate(self.shape)]

    def read(self, x: Array) -> Array:
        box = read_box(self._framed(x), self.spans)
        if self.axes != sorted(self.axes):
            box = _permuted(_shaped(box, [self.shape[axis] for axis in self.axes]), _inverse(self.axes))
        box = _shaped(box, self._distinct)
        return box if box.shape == self.shape else ts.broadcast_to(box, self.shape)

    def write(self, x: Array, values: Array) -> Array:
        if prod(self._distinct) != values.size:  # the last of the repeats wins
            values = values[tuple([slice(-n, None) for n in self._distinct])]
        if self.axes != sorted(self.axes):
            moving = _shaped(values, [self.shape[axis] for axis in sorted(self.axes)])
            values = _permuted(moving, _inverse(_inverse(self.axes)))
        new = write_box(self._framed(x), self.spans, _shaped(values, [span.length for span in self.spans]))
        return new if self.line is None else as_update(x, self.line.back(new), prod(self.shape), self.read)


class _Places(NamedTuple):
    """Any other view, such as a diagonal or overlapping windows."""

    line: _Line
    places: Array

    def read(self, x: Array) -> Array:
        return self.line.of(x)[self.places]

    def write(self, x: Array, values: Array) -> Array:
        new = ts.scatter_along_axis(self.line.of(x), self.places.ravel(), values.ravel(), axis=0)
        return as_update(x, self.line.back(new), self.places.size, self.read)


def _box(frame: Shape, steps: Shape, offset: int, shape: Shape, strides: Sequence[int]) -> _Box | None:
    spans = [Span(offset // step % n, 1, 1) for n, step in zip(frame, steps, strict=True)]
    found: dict[int, int] = {}
    for axis, (n, stride) in enumerate(zip(shape, strides, strict=True)):
        if stride:
            fitting = [(step, k) for k, step in enumerate(steps) if frame[k] > 1 and not stride % step]
            step, k = max(fitting, default=(0, 0))
            if not step or k in found or not 0 <= spans[k].start + stride // step * (n - 1) < frame[k]:
                return None
            spans[k], found[k] = Span(spans[k].start, stride // step, n), axis
    return _Box(frame, spans, [found[k] for k in sorted(found)], shape)


def _part(whole: Shape, steps: Shape, offset: int, shape: Shape, strides: Sequence[int]) -> _Box | _Places:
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
            return box._replace(line=line)
    indices = ts.indices(shape, sparse=True)
    return _Places(line, sum((i * stride for i, stride in zip(indices, strides, strict=True)), ts.asarray(offset)))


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
