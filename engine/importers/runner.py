"""Running a model's steps as few jitted segments as its control flow allows.

Most models are one segment. When a step needs a value that is being traced, one of three things happens:

1. If a few small arguments of the segment decide it, they join the signature by value, and tracing starts again.
2. Otherwise the segment ends before that step. The value is then an argument of the next, which is case 1.
3. If the step is already the first, it runs untraced and reads what it needs. Its bodies have segments of their own.
"""

import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from twinshade.core import context, trees
from twinshade.core.arrays import Array
from twinshade.core.graph import walk
from twinshade.importers.limits import can_split
from twinshade.importers.values import Value, ValueNeeded, is_known, is_too_wide, is_weight, on_device
from twinshade.shared.dtypes import HostArray
from twinshade.shared.errors import BackendError, ModelError, RangeError, TraceError, TwinshadeError
from twinshade.transforms.precision import halved
from twinshade.transforms.replay import jit

_SMALL = 64  # elements; shapes, axes and paddings have no more
_SIGNS_OF_DAMAGE = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


class Step(NamedTuple):
    """One node. `run` takes its inputs' values and returns a sequence. An absent input or output is named ""."""

    name: str
    kind: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    run: Callable[..., Sequence[Value]]


@contextmanager
def malformed(where: str) -> Iterator[None]:
    """Say `where` an error arose. What Python raises on meeting nonsense in a file becomes a `ModelError`."""
    try:
        yield
    except BackendError:
        raise
    except TwinshadeError as error:
        error.args = (f"{where}: {error}",)
        raise
    except _SIGNS_OF_DAMAGE as error:
        raise ModelError(f"{where} is malformed ({type(error).__name__}: {error})") from error


class _Fixed:
    """A host value that is part of a signature."""

    def __init__(self, host: HostArray) -> None:
        self.host = host
        self.key = id(host) if is_weight(host) else (host.dtype, host.shape, host.tobytes())

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return type(other) is _Fixed and self.key == other.key


def _fix(value: Value, chosen: Callable[[Any], bool]) -> Value:
    if type(value) is Array:
        return value
    return trees.map_leaves(lambda leaf: _Fixed(leaf) if chosen(leaf) else leaf, value)


def _unfix(value: Value) -> Value:
    if type(value) is Array:
        return value
    return trees.map_leaves(lambda leaf: leaf.host if type(leaf) is _Fixed else leaf, value)


def _as_data(leaf: Any) -> Any:
    """What a trace would have made of it, so that an untraced step does not take data for shape arithmetic."""
    return on_device(leaf) if is_known(leaf) and not is_too_wide(leaf) else leaf


class _Decisive(Exception):
    """The segment's arguments at the positions in `args` must be traced by value."""


class Route:
    """Steps in order, from the `given` values to the `wanted` ones."""

    def __init__(
        self,
        steps: Sequence[Step],
        weights: Mapping[str, HostArray],
        given: Sequence[str],
        wanted: Sequence[str],
        half: bool,
    ) -> None:
        self.steps, self.weights, self.given, self.wanted = steps, weights, given, wanted
        self.half = half
        self._last_use = {name: number for number, step in enumerate(steps) for name in step.inputs}
        self._last_use.update(dict.fromkeys(wanted, len(steps)))
        self._segments: dict[int, _Segment] = {}

    def __call__(self, values: Sequence[Value]) -> list[Value]:
        alive = self.still_needed(dict(zip(self.given, values, strict=True)), 0)
        state = context.current()
        if state.tracing or any(tape.opens_jit for tape in state.tapes):
            for step in self.steps:
                self.apply(step, alive)
            if self.half and not state.tapes:
                alive = halved(self.still_needed(alive, len(self.steps)), values)
        else:
            alive = self._in_segments({name: _fix(value, is_weight) for name, value in alive.items()})
        return [self._value(name, alive) for name in self.wanted]

    def _in_segments(self, alive: dict[str, Value]) -> dict[str, Value]:
        position = 0
        while position < len(self.steps):
            segment = self._segments.get(position) or self._segments.setdefault(
                position, _Segment(self, position, tuple(alive))
            )
            stop, changed = segment(alive)
            alive |= changed
            if stop == position:
                step = self.steps[position]
                alive |= {name: trees.map_leaves(_as_data, alive[name]) for name in step.inputs if name in alive}
                self.apply(step, alive)
                stop += 1
            position, alive = stop, self.still_needed(alive, stop)
        return alive

    def still_needed(self, values: Mapping[str, Value], position: int) -> dict[str, Value]:
        return {name: value for name, value in values.items() if self._last_use.get(name, -1) >= position}

    def _value(self, name: str, alive: Mapping[str, Value]) -> Value:
        if name in alive:
            return _unfix(alive[name])
        if name and name not in self.weights:
            raise ModelError(f"nothing defines the value {name!r}")
        return self.weights.get(name)

    def apply(self, step: Step, alive: dict[str, Value]) -> None:
        with (
            malformed(f"node {step.name!r} ({step.kind})"),
            context.changed(label=step.name),
            np.errstate(all="ignore"),
        ):
            results = step.run(*[self._value(name, alive) for name in step.inputs])
            if any(name and name in self._last_use for name in step.outputs[len(results) :]):
                raise ModelError(f"it has {len(results)} outputs, not {len(step.outputs)}")
        for name, result in zip(step.outputs, results, strict=False):
            if name and name not in self.given:
                alive[name] = np.asarray(result) if isinstance(result, np.generic) else result


class _Segment:
    """The steps from `start` for as far as they can be traced, which may depend on the signature."""

    def __init__(self, route: Route, start: int, names: Sequence[str]) -> None:
        self.names = names
        self.decisive: frozenset[int] = frozenset()
        # With no cycle of references, dropping a model frees its device memory at once.
        self.replay = jit(partial(_trace, cast(Route, weakref.proxy(route)), start, names))

    def __call__(self, alive: Mapping[str, Value]) -> tuple[int, dict[str, Value]]:
        """Where the segment stops, and the values that it has made."""
        arguments = [alive[name] for name in self.names]
        while True:
            for position in self.decisive:
                if type(arguments[position]) is Array or is_known(arguments[position]):
                    arguments[position] = _Fixed(np.array(arguments[position]))
            try:
                return self.replay(*arguments)
            except _Decisive as found:
                self.decisive |= set(found.args)
            except RangeError:
                if not any(map(is_too_wide, trees.flatten(arguments)[0])):
                    raise
                arguments = _fix(arguments, is_too_wide)


def _trace(route: Route, start: int, names: Sequence[str], *arguments: Value) -> tuple[int, dict[str, Value]]:
    stop = start
    alive = dict(zip(names, arguments, strict=True))
    token = can_split.set(True)
    try:
        for step in route.steps[start:]:
            route.apply(step, alive)
            stop += 1
    except TraceError as error:
        if isinstance(error, ValueNeeded) and (positions := _deciding(error.array, arguments)):
            raise _Decisive(*positions) from None
    finally:
        can_split.reset(token)
    made = {name: value for name, value in route.still_needed(alive, stop).items() if name not in names}
    return stop, _fix(halved(made, arguments) if route.half else made, is_known)


def _deciding(needed: Array, arguments: Sequence[Value]) -> list[int]:
    """The positions of the arguments behind `needed`, if it is one of them or is shape arithmetic on them."""
    positions = {x._node: position for position, x in enumerate(arguments) if type(x) is Array}
    nodes = walk([needed._node])
    sources = [node for node, source in nodes.items() if source is None and node.abstract]
    if any(node.size > _SMALL for node in nodes) or any(node not in positions for node in sources):
        return []
    if needed._node not in positions and any(node.spec.dtype.kind == "f" for node in sources):
        return []
    return [positions[node] for node in sources]
