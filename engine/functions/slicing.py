"""Reading and replacing strided boxes, on which slices, splits and flips are built."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from twinshade.core import context
from twinshade.core.arrays import Array, scalar
from twinshade.core.gradients import gradient, no_gradient
from twinshade.core.handles import as_view
from twinshade.core.ops import apply
from twinshade.functions import creation, shaping
from twinshade.shared.dtypes import INT32
from twinshade.shared.ops import views as ops
from twinshade.shared.ops.views import Region, along
from twinshade.shared.shapes import Shape, ceil_div
from twinshade.shared.sizes import capacity, is_same, is_size, varies

_MAX_MOVES = 5  # each takes one of an op's inputs


class Span(NamedTuple):
    """Evenly spaced places on an axis. Unlike a `range`, it may hold sizes that are known at run time."""

    start: int
    step: int
    length: int


def span_of(n: int, part: slice = slice(None)) -> Span:
    """The places that a slice takes from an axis of `n`."""
    if not varies((n, part.start, part.stop)):
        found = range(n)[part]
        return Span(found.start, found.step, len(found))
    step = range(1)[:: part.step].step
    first, end = (0, n) if step > 0 else (n - 1, -1)

    def edge(given: Any, default: int) -> int:
        if given is None:
            return default
        place = given if is_size(given) else operator.index(given)
        lowest, highest = (first, end) if step > 0 else (end, first)
        place = place + n if place < 0 else place
        return place if lowest <= place <= highest else lowest if place < lowest else highest

    start = edge(part.start, first)
    distance = (edge(part.stop, end) - start) * (1 if step > 0 else -1)
    return Span(start, step, ceil_div(distance, abs(step)) if distance > 0 else 0)


def locate(spans: Sequence[Span], shape: Shape) -> tuple[Region, list[int]]:
    """The region that has a span of each axis, and its shifts.

    Outside `jit`, far starts are uniforms, so that a loop over rows or batches compiles once. Where several axes
    have one place each, near starts are too, since nested loops would meet every mixture of them.
    """
    starts = [span.start if span.length else 0 for span in spans]
    moves: list[tuple[int, int]] = []
    shifts = []
    spans_moved = () if context.current().tracing else spans
    picked = [axis for axis, span in enumerate(spans_moved) if span.length == 1 < shape[axis]]
    for axis, span in enumerate(spans_moved):
        distance = 4 if axis == len(spans) - 1 and span.length >= 4 else 1  # whole quads keep loads aligned
        count = span.start // distance
        is_far = span.length and span.step > 0 and span.start > 1 and count
        if (is_far or (len(picked) > 1 and axis in picked)) and len(moves) < _MAX_MOVES:
            starts[axis] -= count * distance
            moves.append((axis, distance))
            shifts.append(count)
    steps = tuple([span.step if capacity(span.length) > 1 else 1 for span in spans])
    return Region(tuple(starts), steps, tuple([span.length for span in spans]), tuple(moves)), shifts


def as_shifts(counts: Sequence[int]) -> list[Array]:
    return [scalar(count, INT32, "slice") for count in counts]


def _is_whole(x: Array, region: Region) -> bool:
    sides = zip(region.steps, region.shape, x.shape, strict=True)
    return not region.dropped and all((step == 1 or n == 1) and is_same(length, n) for step, length, n in sides)


def read_region(x: Array, region: Region, *shifts: Array) -> Array:
    return x.copy() if _is_whole(x, region) else apply(ops.strided_slice, x, region, *shifts)


def write_region(x: Array, values: Array, region: Region, *shifts: Array) -> Array:
    if _is_whole(x, region) or not values.size:
        return (values if values.size else x).copy()
    return apply(ops.update_slice, x, values, region, *shifts)


def read_box(x: Array, spans: Sequence[Span]) -> Array:
    """The elements in a span of each axis."""
    region, counts = locate(spans, x.shape)
    return as_view(x, read_region(x, region, *as_shifts(counts)))


def write_box(x: Array, spans: Sequence[Span], values: Array) -> Array:
    """`x` with `values`, of the box's shape and of its own dtype, in a span of each axis."""
    region, counts = locate(spans, x.shape)
    return write_region(x, values, region, *as_shifts(counts))


def slice_axis(x: Array, axis: int, start: int | None = None, stop: int | None = None, step: int = 1) -> Array:
    """`start:stop:step` along one axis, which counts from 0."""
    return read_box(x, along([Span(0, 1, n) for n in x.shape], axis, span_of(x.shape[axis], slice(start, stop, step))))


def read_row(x: Array, i: Array) -> Array:
    """`x[i]`, for an int32 that is in range."""
    return shaping.reshape(apply(ops.strided_slice, x, _rows(x, 1), i), x.shape[1:])


def write_rows(x: Array, i: Array, rows: Array) -> Array:
    """What `x` becomes by `x[i : i + len(rows)] = rows`, likewise."""
    return apply(ops.update_slice, x, rows, _rows(x, rows.shape[0]), i)


def _rows(x: Array, count: int) -> Region:
    return Region((0,) * x.ndim, (1,) * x.ndim, (count, *x.shape[1:]), ((0, 1),))


gradient(ops.update_runs, 0)(no_gradient)
gradient(ops.update_runs, 1)(lambda g, *_: g)


@gradient(ops.strided_slice)
def _slice_gradient(g: Array, y: Array, x: Array, region: Region, *shifts: Array) -> Array:
    return apply(ops.update_slice, creation.zeros(x.shape, dtype=g.dtype), g, region, *shifts)


@gradient(ops.update_slice, 0)
def _kept_gradient(g: Array, y: Array, x: Array, values: Array, region: Region, *shifts: Array) -> Array:
    return apply(ops.update_slice, g, creation.zeros(values.shape, dtype=g.dtype), region, *shifts)


@gradient(ops.update_slice, 1)
def _written_gradient(g: Array, y: Array, x: Array, values: Array, region: Region, *shifts: Array) -> Array:
    return apply(ops.strided_slice, g, region, *shifts)
