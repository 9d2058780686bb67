"""Branches and loops: the ops that hold a subgraph.

Each is first tried as the engine's own control flow, and otherwise follows the values that decide it.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import twinshade as ts
from twinshade.core import context
from twinshade.core.arrays import Array
from twinshade.importers.lengths import found
from twinshade.importers.limits import MAX_TRIPS, MAX_UNROLLED, can_split, check_trips, trips
from twinshade.importers.loops import carried, rolled
from twinshade.importers.onnx.lowering import Ints, lowers
from twinshade.importers.onnx.ops.sequences import concat_from_sequence
from twinshade.importers.program import Program, TensorInfo
from twinshade.importers.values import Value, is_known, known, on_device, size_of, sources_of
from twinshade.importers.widths import device_dtype
from twinshade.shared.errors import ShapeError, TraceError
from twinshade.shared.sizes import is_size


class Body(NamedTuple):
    """A subgraph, closed over the values around it."""

    program: Program
    captured: Mapping[str, Value]

    def __call__(self, *values: Value) -> list[Value]:
        return self.program(*values, *(self.captured[name] for name in self.program.captures))


def element(x: Array, position: int, axis: int = 0) -> Array:
    """A slice by a position that is an array, so that all trips of a loop share their programs."""
    return ts.take(x, ts.asarray(position), axis=axis)


def _stack(items: Sequence[Value], info: TensorInfo) -> Value:
    if not items:
        shape = [n if isinstance(n, int) else 0 for n in info.shape or ()]
        return np.empty((0, *shape), info.dtype or np.float32)
    return concat_from_sequence(items, axis=0, new_axis=1)


def _is_traced(value: Value) -> bool:
    return type(value) is Array and value._node.abstract


def _is_setting(condition: Array) -> bool:
    """Whether a few integers among the inputs decide it. A plan for each of their values then reads nothing back."""
    sources, is_small = sources_of(condition)
    return can_split.get() and is_small and all(node.spec.dtype.kind != "f" for node in sources)


@lowers("If")
def branch(condition: Value, *, then_branch: Body, else_branch: Body) -> tuple[Value, ...]:
    def both() -> list[Array]:
        return ts.cond(condition.reshape(()), lambda: carried(then_branch()), lambda: carried(else_branch()))

    if _is_traced(condition) and not _is_setting(condition) and (results := rolled(both)):
        return tuple(results)
    return tuple(then_branch() if known(condition).item() else else_branch())


def _is_shape_arithmetic(count: int, state: Sequence[Value], body: Body) -> bool:
    """Whether a loop is short, and may count on the host. Unrolled, its results can still decide shapes."""
    has_data = any(type(x) is Array or isinstance(x, list) for x in (*state, *body.captured.values()))
    has_counter = any(is_known(x) and x.dtype.kind == "i" for x in state)
    return not is_size(count) and count <= MAX_UNROLLED and (has_counter or not has_data)


def _counted(count: int, is_conditional: bool, initial: Sequence[Value], body: Body) -> list[Array]:
    """A loop that makes all of its trips."""

    def step(state: list[Array], trip: Array) -> tuple[list[Array], list[Array]]:
        goes_on, *results = body(trip, np.array(True), *state)
        if is_conditional and not (is_known(goes_on) and goes_on.all()):
            raise TraceError("the data may end the loop")
        return carried(results[: len(state)]), carried(results[len(state) :])

    state, gathered = ts.scan(step, carried(initial), ts.arange(count, dtype=device_dtype(np.int64)))
    return [*state, *gathered]


def _conditional(count: Value, condition: Value, initial: Sequence[Value], body: Body) -> list[Array]:
    """A loop that the data ends. It gathers nothing, since that would have a size that the data decides."""
    most = None if count is None or _is_traced(count) else max(size_of(count), 0)
    if most is not None and most > MAX_TRIPS:
        most = None

    def step(state: list[Array]) -> list[Array]:
        goes_on, *results = carried(body(state[0], np.array(True), *state[2:]))
        return [state[0] + 1, state[1] if condition is None else goes_on.reshape(()), *results]

    def holds(state: list[Array]) -> Array:
        return state[1] & (state[0] < count.reshape(())) if _is_traced(count) else state[1]

    start = carried([np.int64(0), np.True_ if condition is None else condition.reshape(()), *initial])
    return ts.while_loop(holds, step, start, max_trips=most)[2:]


@lowers("Loop")
def loop(limit: Value = None, condition: Value = None, *initial: Value, body: Body) -> tuple[Value, ...]:
    state, rows, gathered = list(initial), [], body.program.outputs[1 + len(initial) :]
    # Where the run cannot split, nothing else can follow the data.
    is_bound = context.current().tracing and not can_split.get()
    as_while = partial(_conditional, limit, condition, initial, body)
    if is_bound and _is_traced(limit) and not gathered and (results := rolled(as_while)):
        return tuple(results)
    count: Any = None if limit is None else size_of(limit)
    is_limited = count is not None and count <= MAX_TRIPS
    is_open = condition is None or (is_known(condition) and condition.all())
    is_counted = is_limited and count > 0 and is_open and not _is_shape_arithmetic(count, state, body)
    if is_counted and (results := rolled(partial(_counted, count, condition is not None, initial, body))):
        return tuple(results)
    try:
        for trip in trips(count if is_limited or condition is None else None):
            if trip == count or (condition is not None and not known(condition).item()):
                break
            goes_on, *results = body(np.array(trip), np.array(True), *state)
            condition = None if condition is None else goes_on
            state = results[: len(state)]
            rows.append(results[len(state) :])
    except TraceError:
        # Without a limit of its own, it is left to the runner, which can raise at too many trips.
        if (is_bound or is_limited) and condition is not None and not gathered and (results := rolled(as_while)):
            return tuple(results)
        raise
    found(len(rows))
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
    check_trips(length)
    scanned = tuple(ts.flip(x, axis=0) if back else x for x, back in zip(scanned, backwards, strict=True))
    gathered = body.program.outputs[len(state) :]

    def step(state: list[Array], items: Sequence[Array]) -> tuple[list[Array], list[Array]]:
        results = carried(body(*state, *items))
        return results[: len(state)], results[len(state) :]

    if length and (whole := rolled(lambda: ts.scan(step, state, scanned))):
        state, columns = whole
    else:
        for trip in trips(length):
            results = body(*state, *(element(x, trip) for x in scanned))
            state = results[: len(state)]
            rows.append(results[len(state) :])
        columns = [on_device(_stack([row[n] for row in rows], info)) for n, info in enumerate(gathered)]
    axes, backwards = scan_output_axes or [0] * len(gathered), scan_output_directions or [0] * len(gathered)
    return *state, *(ts.moveaxis(ts.flip(y, axis=0) if backwards[n] else y, 0, axes[n]) for n, y in enumerate(columns))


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
