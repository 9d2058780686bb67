"""Reading and replacing strided boxes, on which slices, splits and flips are built."""

from collections.abc import Sequence

import twinshade as ts
from twinshade.core import context
from twinshade.core.arrays import Array, as_array
from twinshade.core.gradients import gradient
from twinshade.core.ops import apply
from twinshade.shared.dtypes import INT32
from twinshade.shared.ops import views as ops
from twinshade.shared.ops.views import Region, along

_MAX_MOVES = 4  # each takes one of an op's inputs


def _locate(spans: Sequence[range]) -> tuple[Region, list[Array]]:
    """The region that has a span of each axis, and its shifts.

    Outside `jit`, far starts are uniforms, so that a loop over rows or batches compiles once.
    """
    starts = [span.start if span else 0 for span in spans]
    moves: list[tuple[int, int]] = []
    shifts = []
    for axis, span in enumerate(() if context.current().tracing else spans):
        distance = 4 if axis == len(spans) - 1 and len(span) >= 4 else 1  # whole quads keep loads aligned
        count = span.start // distance
        if span and span.step > 0 and span.start > 1 and count and len(moves) < _MAX_MOVES:
            starts[axis] -= count * distance
            moves.append((axis, distance))
            shifts.append(as_array(count, "slice", INT32))
    steps = tuple(span.step if len(span) > 1 else 1 for span in spans)
    return Region(tuple(starts), steps, tuple(map(len, spans)), tuple(moves)), shifts


def _is_whole(x: Array, spans: Sequence[range]) -> bool:
    return all(span == range(n) for span, n in zip(spans, x.shape, strict=True))


def read_box(x: Array, spans: Sequence[range]) -> Array:
    """The elements in a span of each axis."""
    if _is_whole(x, spans):
        return x.copy()
    region, shifts = _locate(spans)
    return apply(ops.strided_slice, x, region, *shifts)


def write_box(x: Array, spans: Sequence[range], values: Array) -> Array:
    """`x` with `values`, of the box's shape and of its own dtype, in a span of each axis."""
    if _is_whole(x, spans) or not values.size:
        return (values if values.size else x).copy()
    region, shifts = _locate(spans)
    return apply(ops.update_slice, x, values, region, *shifts)


def slice_axis(x: Array, axis: int, start: int | None = None, stop: int | None = None, step: int = 1) -> Array:
    """`start:stop:step` along one axis, which counts from 0."""
    return read_box(x, along([range(n) for n in x.shape], axis, range(x.shape[axis])[start:stop:step]))


@gradient(ops.strided_slice)
def _slice_gradient(g: Array, y: Array, x: Array, region: Region, *shifts: Array) -> Array:
    return apply(ops.update_slice, ts.zeros(x.shape, dtype=g.dtype), g, region, *shifts)


@gradient(ops.update_slice, 0)
def _kept_gradient(g: Array, y: Array, x: Array, values: Array, region: Region, *shifts: Array) -> Array:
    return apply(ops.update_slice, g, ts.zeros(values.shape, dtype=g.dtype), region, *shifts)


@gradient(ops.update_slice, 1)
def _written_gradient(g: Array, y: Array, x: Array, values: Array, region: Region, *shifts: Array) -> Array:
    return apply(ops.strided_slice, g, region, *shifts)
