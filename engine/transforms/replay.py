"""Tracing a function once, and replaying its plan."""

import functools
import sys
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from itertools import compress
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from twinshade import backends
from twinshade.compiler import Leaf, compile_graph
from twinshade.core import context, trees
from twinshade.core.arrays import Array, asarray
from twinshade.core.evaluation import buffer_on, evaluate, layout_on
from twinshade.core.graph import Node, data_node
from twinshade.runtime import settings
from twinshade.runtime.choice import Choice, backend_name, choose, current_choice
from twinshade.runtime.runtime import Runtime
from twinshade.shared import dtypes
from twinshade.shared.contract import uniforms
from twinshade.shared.contract.layout import Layout
from twinshade.shared.contract.plan import Plan
from twinshade.shared.errors import ArgumentError, TraceError
from twinshade.transforms.constants import compute_constants
from twinshade.transforms.tracing import Call, Trace

__all__ = ["explain", "jit"]

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")

_all: "weakref.WeakSet[Jitted[Any, Any]]" = weakref.WeakSet()


class Replay:
    """A trace's plan on one device, with its constants in place. Running it does no work per node."""

    def __init__(self, trace: Trace, runtime: Runtime, layouts: Sequence[Layout | None]) -> None:
        self.trace, self.runtime = trace, runtime
        graph, arrays, scalars = trace.graph(runtime, layouts)
        # A returned array that the function closed over may have been computed since it was traced.
        pending = [not isinstance(graph.steps[number][0], Leaf) for number in graph.outputs]
        self.outputs = list(compress(trace.outputs, pending))
        self.executable = runtime.prepare(graph._replace(outputs=tuple(compress(graph.outputs, pending))))
        planes = {node: number for number, node in enumerate(trace.placeholders)}
        for node in (*arrays, *scalars):
            if node.abstract and node not in planes:
                raise TraceError("jit: the function uses an array left over from another trace; pass it as an argument")
        self.held = [None if node in planes else buffer_on(runtime, node) for node in arrays]
        self.blocks = [buffer and buffer.lease.block for buffer in self.held]
        self.words = [node.word or 0 for node in scalars]
        self.array_slots = [(slot, planes[node]) for slot, node in enumerate(arrays) if node in planes]
        self.scalar_slots = [(slot, planes[n]) for slot, n in enumerate(scalars) if n in planes and n.abstract]
        returned = {node for nodes in trace.returned if isinstance(nodes, tuple) for node in nodes}
        self.passed_through = [(node, number) for node, number in planes.items() if node in returned]

    def __call__(self, planes: Sequence[Any], choice: Choice) -> Any:
        runtime, blocks, words, held = self.runtime, self.blocks.copy(), self.words.copy(), []
        for slot, number in self.array_slots:
            plane = planes[number]
            held.append(buffer_on(runtime, plane) if type(plane) is Node else runtime.upload(plane))
            blocks[slot] = held[-1].lease.block
        for slot, number in self.scalar_slots:
            plane = planes[number]
            is_node = type(plane) is Node
            words[slot] = (
                plane.word if is_node else uniforms.word(plane, dtypes.register(dtypes.canonical(plane.dtype)))
            )
        values = {}
        for node, buffer in zip(self.outputs, runtime.run(self.executable, blocks, words), strict=True):
            assert buffer is not None
            values[node] = Node(node.spec, choice)
            values[node].settle(runtime, buffer)
        for node, number in self.passed_through:
            plane = planes[number]
            values[node] = plane if type(plane) is Node else data_node(plane.copy())
        return self.trace.result(values)


class Jitted(Generic[Parameters, Returned]):
    """A function that `jit` has wrapped. It pickles as the function alone."""

    def __init__(self, fn: Callable[Parameters, Returned]) -> None:
        functools.update_wrapper(self, fn, updated=())
        self._fn = fn
        self._static_floats = False
        self._lock = threading.RLock()
        self._traces: OrderedDict[Hashable, tuple[Trace, list[Node], dict[Hashable, Replay]]] = OrderedDict()
        _all.add(self)

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name  # decorated at the top of a module, where the name now means us
        return Jitted, (self._fn,)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Returned:
        state = context.current()
        if state.tracing or any(tape.opens_jit for tape in state.tapes):
            return call_with_arrays(self._fn, args, kwargs)  # its ops join those around it
        for tape in state.tapes:
            tape.append(functools.partial(call_with_arrays, self._fn, *snapshot((args, kwargs))))
        call = Call(args, kwargs, self._static_floats)
        choice = state.choice or current_choice()
        runtime = choice.runtime()
        if pending := [plane for plane in call.planes if type(plane) is Node and (plane.source or plane.abstract)]:
            evaluate(pending)
        with self._lock:
            traced, (trace, _, replays) = _retrying(lambda call: self._trace(call, runtime), call, args, kwargs)
            if traced is not call:
                call, self._static_floats = traced, True
            layouts = tuple([layout_on(runtime, plane) if type(plane) is Node else None for plane in call.planes])
            replay = replays.get(layouts)
            if replay is None:
                replay = replays[layouts] = Replay(trace, runtime, layouts)
        return replay(call.planes, choice)

    def _trace(self, call: Call, runtime: Runtime) -> tuple[Trace, list[Node], dict[Hashable, Replay]]:
        key = call.signature, runtime
        found = self._traces.get(key)
        if found is None:
            trace = Trace(self._fn, call)
            found = self._traces[key] = trace, compute_constants(trace.constants, runtime), {}
            while len(self._traces) > settings.current.traces:
                self._traces.popitem(last=False)
        else:
            self._traces.move_to_end(key)
        return found


def _retrying(
    trace: Callable[[Call], Returned], call: Call, args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Call, Returned]:
    """The call that could be traced, and its trace. If the function needs the values of its floats, it gets them."""
    try:
        return call, trace(call)
    except TraceError:
        if not call.has_floats:
            raise
    call = Call(args, kwargs, static_floats=True)
    return call, trace(call)


def snapshot(tree: Any) -> Any:
    """`tree` with our own arrays for NumPy's, and with new handles for ours."""

    def convert(leaf: Any) -> Any:
        if type(leaf) is Array:
            return leaf.copy()
        return asarray(leaf) if isinstance(leaf, np.ndarray | np.generic) else leaf

    return trees.map_leaves(convert, tree)


def call_with_arrays(fn: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    args, kwargs = snapshot((args, kwargs))
    return fn(*args, **kwargs)


def forget_traces() -> None:
    for jitted in list(_all):
        with jitted._lock:
            jitted._traces.clear()


def check_callable(fn: Any, op: str) -> None:
    if not callable(fn):
        raise ArgumentError(f"{op}: the first argument must be a function, not {type(fn).__name__}")


def jit(fn: Callable[Parameters, Returned]) -> Callable[..., Returned]:
    """Trace `fn` once for each signature of its arguments, and from then on replay its plan.

    Arguments may nest in lists, tuples and dicts. Arrays count by shape and dtype; Python floats are
    passed at run time unless `fn` needs their values; anything else counts by value. Arrays that `fn`
    closes over are constants, and what depends on them alone is computed once.

    A float passed at run time is a float32, in arithmetic with other floats too. Assigning to an argument,
    as in `x += 1`, does not reach the caller's array; return the new value instead.

    >>> double = ts.jit(lambda x: x * 2)
    >>> np.asarray(double(np.arange(3))).tolist()
    [0, 2, 4]
    """
    check_callable(fn, "jit")
    return Jitted(fn)


def trace_call(fn: Callable[..., Any], args: Sequence[Any]) -> Trace:
    """Trace as `jit` would."""
    return _retrying(functools.partial(Trace, fn), Call(args, {}, static_floats=False), args, {})[1]


def explain(fn: Callable[..., Any], *args: Any, backend: str | None = None, portable: bool = True) -> Plan:
    """The plan that `jit(fn)` would replay for these arguments. Each of its `.launches` has `.source`.

    It is made without a device, for hardware at the standard's own limits. With `portable=False` it is
    for this machine's device instead. `backend` defaults to the current one, or to "webgpu" for "auto".

    >>> plan = ts.explain(lambda x: ts.pad(x + 1, 1), np.ones((3, 3)), backend="webgl")
    >>> [launch.ops for launch in plan.launches]
    [('add', 'pad')]
    """
    check_callable(fn, "explain")
    choice = current_choice() if backend is None else None
    name = backend_name(backend, "explain", auto=False) if choice is None else choice.backend
    if portable:
        target = backends.get("webgpu" if name == "auto" else name).portable_target()
    else:
        target = (choice or choose(name, None, "explain")).runtime().device.target
    return compile_graph(trace_call(fn, args).graph()[0], target)
