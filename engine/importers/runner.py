"""Running a model's steps as few jitted segments as its control flow allows.

Most models are one segment. When a step needs a value that is being traced, one of three things happens:

1. If a few small arguments of the segment decide it, they join the signature, and tracing starts again. They are
   run-time lengths if the step wants sizes, and otherwise count by value.
2. Otherwise the segment ends before that step. The value is then an argument of the next, which is case 1.
3. If the step is already the first, it runs untraced and reads what it needs. Its bodies have segments of their own.

The inputs' named axes are run-time lengths, as are the sizes that follow from them in later segments.
"""

import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from twinshade.core import context, trees
from twinshade.core.arrays import Array
from twinshade.importers import lengths
from twinshade.importers.lengths import Names, Spread
from twinshade.importers.limits import can_split
from twinshade.importers.sized import Sized
from twinshade.importers.values import Value, ValueNeeded, is_known, is_too_wide, is_weight, on_device, sources_of
from twinshade.importers.widths import is_exact, widths_of
from twinshade.runtime.scopes import scoped
from twinshade.shared.dtypes import HostArray
from twinshade.shared.errors import BackendError, ModelError, RangeError, TraceError, TwinshadeError
from twinshade.shared.sizes import varies
from twinshade.transforms.arguments import Marked
from twinshade.transforms.precision import in_precision
from twinshade.transforms.replay import jit

_SIGNS_OF_DAMAGE = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


class Step(NamedTuple):
    """One node. `run` takes its inputs' values and returns a sequence. An absent input or output is named ""."""

    name: str
    kind: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    run: Callable[..., Sequence[Value]]
    is_prelude: bool = False  # if it only prepares for the next, which is the node itself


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

    def __init__(self, host: HostArray | Sized) -> None:
        self.host = host = np.asarray(host) if isinstance(host, Sized) else host
        self.key = id(host) if is_weight(host) else (host.dtype, host.shape, host.tobytes())

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return type(other) is _Fixed and self.key == other.key


def _fix(value: Value, chosen: Callable[[Any], bool]) -> Value:
    if type(value) in (Array, Spread):
        return value
    return trees.map_leaves(lambda x: _Fixed(lengths.unmarked(x)) if chosen(x) else x, value)


def _unfix(value: Value) -> Value:
    if type(value) is Array:
        return value
    return trees.map_leaves(lambda leaf: leaf.host if type(leaf) is _Fixed else leaf, lengths.unmarked(value))


def _is_on_host(leaf: Any) -> bool:
    return is_known(leaf) or type(leaf) is Sized


def _is_wide(leaf: Any) -> bool:
    return is_too_wide(lengths.unmarked(leaf))


def _as_data(leaf: Any) -> Any:
    """What a trace would have made of it, so that an untraced step does not take data for shape arithmetic."""
    if type(leaf) is Marked:
        return Marked(_as_data(leaf.value), leaf.names)
    return on_device(leaf) if is_known(leaf) and not is_too_wide(leaf) else leaf


def _kept_wide(value: Value) -> Value:
    """`jit` would narrow data from the host."""
    return value if type(value) is Spread else trees.map_leaves(_as_data, value)


class _Decisive(BaseException):
    """The segment's arguments at some positions must join its signature, as lengths or else by value.

    It is not an `Exception`, which `jit` would answer by giving up the lengths that it has.
    """

    def __init__(self, positions: Sequence[int], as_sizes: bool) -> None:
        self.positions, self.as_sizes = positions, as_sizes


class Route:
    """Steps in order, from the `given` values to the `wanted` ones."""

    def __init__(
        self,
        steps: Sequence[Step],
        weights: Mapping[str, HostArray],
        given: Sequence[str],
        wanted: Sequence[str],
        axes: Mapping[str, Names],
        precision: str | None,
    ) -> None:
        self.steps, self.weights, self.given, self.wanted = steps, weights, given, wanted
        self.axes, self.precision = axes, precision
        self._last_use = {name: number for number, step in enumerate(steps) for name in step.inputs}
        self._last_use.update(dict.fromkeys(wanted, len(steps)))
        self._segments: dict[int, _Segment] = {}

    def __call__(self, values: Sequence[Value]) -> list[Value]:
        with widths_of(self.precision):
            return self._run(values)

    def _run(self, values: Sequence[Value]) -> list[Value]:
        alive = self.still_needed(dict(zip(self.given, values, strict=True)), 0)
        state = context.current()
        if state.tracing or any(tape.opens_jit for tape in state.tapes):
            for step in self.steps:
                self.apply(step, alive)
            if not state.tapes:
                alive = in_precision(self.precision, self.still_needed(alive, len(self.steps)), values)
        else:
            alive = self._in_segments({name: self._entering(name, value) for name, value in alive.items()})
        return [self._value(name, alive) for name in self.wanted]

    def _entering(self, name: str, value: Value) -> Value:
        if is_weight(value) or not (names := self.axes.get(name)):
            return lengths.guessed(_fix(value, is_weight))
        return lengths.marked(_fix(value, is_weight), names)

    def _in_segments(self, alive: dict[str, Value]) -> dict[str, Value]:
        position = 0
        while position < len(self.steps):
            segment = self._segments.get(position) or self._segments.setdefault(
                position, _Segment(self, position, tuple(alive))
            )
            stop, changed = segment(alive)
            alive |= changed
            if stop == position:
                self._apply_untraced(self.steps[position], alive)
                stop += 1
            position, alive = stop, self.still_needed(alive, stop)
        return alive

    def _apply_untraced(self, step: Step, alive: dict[str, Value]) -> None:
        inputs = {name: trees.map_leaves(_as_data, alive[name]) for name in step.inputs if name in alive}
        alive |= inputs
        with scoped(lengths.around, {n: name for x in inputs.values() for name, n in lengths.keys_of(x) if n > 2}):
            self.apply(step, alive)
            alive |= {name: lengths.guessed(alive[name]) for name in step.outputs if name in alive}

    def still_needed(self, values: Mapping[str, Value], position: int) -> dict[str, Value]:
        return {name: value for name, value in values.items() if self._last_use.get(name, -1) >= position}

    def _value(self, name: str, alive: Mapping[str, Value]) -> Value:
        if name in alive:
            return _unfix(alive[name])
        if name and name not in self.weights:
            raise ModelError(f"nothing defines the value {name!r}")
        return self.weights.get(name)

    def apply(self, step: Step, alive: dict[str, Value]) -> None:
        where, scope = f"node {step.name!r} ({step.kind})", context.current().sizes
        pinned = scope.pinned if scope else {}
        before = len(pinned)
        with malformed(where), context.changed(label=step.name), np.errstate(all="ignore"):
            results = step.run(*[self._value(name, alive) for name in step.inputs])
            if any(name and name in self._last_use for name in step.outputs[len(results) :]):
                raise ModelError(f"it has {len(results)} outputs, not {len(step.outputs)}")
        pinned.update({x: where for x in list(pinned)[before:] if not pinned[x].startswith("node ")})
        for name, result in zip(step.outputs, results, strict=False):
            if name and name not in self.given:
                alive[name] = np.asarray(result) if isinstance(result, np.generic) else result


class _Segment:
    """The steps from `start` for as far as they can be traced, which may depend on the signature."""

    def __init__(self, route: Route, start: int, names: Sequence[str]) -> None:
        self.names = names
        self.decisive: dict[tuple[int, tuple[int, ...]], bool] = {}  # by position and shape: whether as lengths
        self.constant: set[lengths.Key] = set()
        # With no cycle of references, dropping a model frees its device memory at once.
        self.replay = jit(partial(_trace, cast(Route, weakref.proxy(route)), start, names))

    def __call__(self, alive: Mapping[str, Value]) -> tuple[int, dict[str, Value]]:
        """Where the segment stops, and the values that it has made."""
        arguments = [alive[name] for name in self.names]
        while True:
            for (position, shape), as_sizes in list(self.decisive.items()):
                x = lengths.unmarked(arguments[position])
                if (type(x) is Array or is_known(x)) and type(arguments[position]) is not Spread and x.shape == shape:
                    host = np.array(x)
                    is_sizes = as_sizes and host.dtype in (np.int32, np.int64)
                    arguments[position] = lengths.as_lengths(host, self.names[position]) if is_sizes else _Fixed(host)
            if self.constant:
                arguments = [lengths.without(x, self.constant) for x in arguments]
            try:
                stop, made, names = self.replay(*(map(_kept_wide, arguments) if is_exact.get() else arguments))
            except _Decisive as found:
                shapes = {(n, lengths.unmarked(arguments[n]).shape) for n in found.positions}
                self.decisive.update(dict.fromkeys(shapes, found.as_sizes))
            except lengths.Constant as found:
                self.constant.update(found.args[0])
            except RangeError:
                if not any(map(_is_wide, trees.flatten(arguments)[0])):
                    raise
                arguments = [_fix(x, _is_wide) for x in arguments]
            else:
                return stop, made | {name: lengths.marked(made[name], own) for name, own in names.items()}


def _trace(
    route: Route, start: int, names: Sequence[str], *arguments: Value
) -> tuple[int, dict[str, Value], dict[str, Names]]:
    stop = start
    alive = dict(zip(names, arguments, strict=True))
    try:
        with scoped(can_split, True):
            for step in route.steps[start:]:
                route.apply(step, alive)
                stop += 1
    except ValueNeeded as error:
        positions = _deciding(error.array, arguments)
        if positions is None:
            raise  # to be traced again with exact sizes, which is cheaper than a read at every run
        if positions:
            raise _Decisive(positions, error.as_sizes) from None
    except TraceError:
        pass
    made = {name: value for name, value in route.still_needed(alive, stop).items() if name not in names}
    made, axes = lengths.leaving(in_precision(route.precision, made, arguments))
    made = {name: _fix(value, _is_on_host) for name, value in made.items()}
    lengths.refuse_constant()
    return stop, made, {name: own for name, own in axes.items() if stop < len(route.steps)}


def _deciding(needed: Array, arguments: Sequence[Value]) -> list[int] | None:
    """The positions of the arguments behind `needed`, if it is one of them or is shape arithmetic on them.

    It is None if lengths alone are behind it.
    """
    positions = {x._node: position for position, x in enumerate(arguments) if type(x) is Array}
    sources, is_small = sources_of(needed, positions)
    if not sources:
        return None
    if not is_small or any(node not in positions for node in sources):
        return []
    if needed._node not in positions and any(x.spec.dtype.kind == "f" or varies(x.spec.shape) for x in sources):
        return []
    return [positions[node] for node in sources]
