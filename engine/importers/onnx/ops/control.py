"""Branches and loops: the ops that hold a subgraph."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.limits import MAX_TRIPS, trips
from twinshade.importers.onnx.lowering import Ints, Number, lowers
from twinshade.importers.onnx.ops.sequences import concat_from_sequence
from twinshade.importers.program import Program, TensorInfo
from twinshade.importers.values import Value, known, on_device
from twinshade.shared.errors import ShapeError


class Body(NamedTuple):
    """A subgraph, closed over the values around it."""

    program: Program
    captured: Mapping[str, Value]

    def __call__(self, *values: Value) -> list[Value]:
        return self.program(*values, *(self.captured[name] for name in self.program.captures))


def element(x: Array, position: int, axis: int = 0) -> Array:
    """A slice by a position that is an array, so that all trips of a loop share their programs."""
    return ts.take(x, ts.asarray(position), axis=axis)


def _stack(items: Sequence[Value], info: TensorInfo, axis: int = 0) -> Value:
    if not items:
        shape = [n if isinstance(n, int) else 0 for n in info.shape or ()]
        return np.moveaxis(np.empty((0, *shape), info.dtype or np.float32), 0, axis)
    return concat_from_sequence(items, axis=axis, new_axis=1)


@lowers("If")
def branch(condition: Number, *, then_branch: Body, else_branch: Body) -> tuple[Value, ...]:
    return tuple(then_branch() if condition else else_branch())


@lowers("Loop")
def loop(count: Number = None, condition: Value = None, *initial: Value, body: Body) -> tuple[Value, ...]:
    state, rows = list(initial), []
    may_end_sooner = condition is not None and count is not None and count > MAX_TRIPS
    for trip in trips(None if may_end_sooner else count):
        if trip == count or (condition is not None and not known(condition).item()):
            break
        goes_on, *results = body(np.array(trip), np.array(True), *state)
        condition = None if condition is None else goes_on
        state = results[: len(state)]
        rows.append(results[len(state) :])
    gathered = body.program.outputs[1 + len(state) :]
    return *state, *(_stack([row[n] for row in rows], info) for n, info in enumerate(gathered))


@lowers("Scan", since=9)
def scan(
    *inputs: Array,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Ints = (),
    scan_input_directions: Ints = (),
    scan_output_axes: Ints = (),
    scan_output_directions: Ints = (),
) -> tuple[Value, ...]:
    state, scanned = list(inputs[:-num_scan_inputs]), inputs[-num_scan_inputs:]
    axes, backwards = scan_input_axes or [0] * len(scanned), scan_input_directions or [0] * len(scanned)
    scanned = tuple(ts.moveaxis(x, axis, 0) for x, axis in zip(scanned, axes, strict=True))
    length, rows = scanned[0].shape[0], []
    if any(x.shape[0] != length for x in scanned):
        raise ShapeError(f"the scanned inputs have the lengths {[x.shape[0] for x in scanned]}, which must be equal")
    for trip in trips(length):
        items = [element(x, length - 1 - trip if back else trip) for x, back in zip(scanned, backwards, strict=True)]
        results = body(*state, *items)
        state = results[: len(state)]
        rows.append(results[len(state) :])
    gathered = body.program.outputs[len(state) :]
    axes, backwards = scan_output_axes or [0] * len(gathered), scan_output_directions or [0] * len(gathered)
    return *state, *(
        _stack([row[n] for row in (reversed(rows) if backwards[n] else rows)], info, axes[n])
        for n, info in enumerate(gathered)
    )


@lowers("Scan")
def batched_scan(
    lengths: Ints | None, *inputs: Array, body: Body, num_scan_inputs: int, directions: Ints = ()
) -> tuple[Array, ...]:
    """In opset 8 every input has a batch axis first, and each of its rows a length of its own."""
    states, longest, rows = len(inputs) - num_scan_inputs, inputs[-1].shape[1], []
    for row in trips(inputs[0].shape[0]):
        length = lengths[row] if lengths else longest
        items = [x[row] if n < states else x[row, :length] for n, x in enumerate(inputs)]
        results = scan(*items, body=body, num_scan_inputs=num_scan_inputs, scan_input_directions=directions)
        padded = [ts.pad(y, [(0, longest - length)] + [(0, 0)] * (y.ndim - 1)) for y in results[states:]]
        rows.append([*map(on_device, results[:states]), *padded])
    return tuple(ts.stack(column) for column in zip(*rows, strict=True))


@lowers("SequenceMap")
def sequence_map(*inputs: Value, body: Body) -> tuple[list[Value], ...]:
    rows = [body(*(x[n] if isinstance(x, list | tuple) else x for x in inputs)) for n in trips(len(inputs[0]))]
    return tuple([row[n] for row in rows] for n in range(len(body.program.outputs)))
