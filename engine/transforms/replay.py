"""Tracing a function once, and replaying its plan."""

import functools
import sys
import threading
import warnings
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar, overload

from twinshade import backends
from twinshade.compiler import Leaf, compile_graph
from twinshade.core import context, trees
from twinshade.core.evaluation import buffer_on
from twinshade.core.flattening import layout_on
from twinshade.core.graph import Node, data_node
from twinshade.core.lost_writes import Notes, users_line, warn_at
from twinshade.runtime import settings
from twinshade.runtime.choice import Choice, assuming, backend_name, choose, current_choice
from twinshade.runtime.housekeeping import tracers
from twinshade.runtime.runtime import Runtime
from twinshade.shared import dtypes
from twinshade.shared.contract import uniforms
from twinshade.shared.contract.layout import Layout
from twinshade.shared.contract.plan import Plan
from twinshade.shared.dtypes import FLOAT32, FLOAT64, DType
from twinshade.shared.errors import LimitError, TraceError
from twinshade.transforms.arguments import Arguments, Options
from twinshade.transforms.constants import compute_constants, is_likely_flat
from twinshade.transforms.given import call_with_arrays, check_callable, snapshot
from twinshade.transforms.handing import give_away, make_ready
from twinshade.transforms.survey import Read, Survey
from twinshade.transforms.tracing import Trace, first_that_works

__all__ = ["explain", "jit"]

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")

_MANY_RETRACES = 16


class Replay:
    """A trace's plan on one device, with its constants in place. Running it does no work per node."""

    def __init__(self, trace: Trace, runtime: Runtime, layouts: Sequence[Layout | None]) -> None:
        self.trace, self.runtime = trace, runtime
        # They are held so that other traces can share them. Those of a known layout can wait until there is a plan.
        self._constants = compute_constants([x for x in trace.constants if not is_likely_flat(x)], runtime)
        waiting = [x for x in trace.constants if x.source is not None]
        self._prepare(layouts)
        if not all(layout_on(runtime, x).is_flat for x in waiting):
            self._prepare(layouts)

    def _prepare(self, layouts: Sequence[Layout | None]) -> None:
        trace, runtime = self.trace, self.runtime
        graph, arrays, scalars = trace.graph(runtime, layouts)
        # A returned array that the function closed over may have been computed since it was traced.
        pending = [not isinstance(graph.steps[number][0], Leaf) for number in graph.outputs]
        self.outputs = list(compress(trace.outputs, pending))
        planes = {node: number for number, node in enumerate(trace.placeholders)}
        for node in (*arrays, *scalars):
            if node.abstract and node.size and node not in planes:
                raise TraceError("jit: the function uses an array left over from another trace; pass it as an argument")

        def gather() -> list[Any]:
            self._constants += compute_constants(trace.constants, runtime)
            return [None if node in planes else buffer_on(runtime, node).lease for node in arrays]

        self.executable = runtime.prepare(graph._replace(outputs=tuple(compress(graph.outputs, pending))), gather)
        self.leases = gather()
        self.words = [node.word or 0 for node in scalars]
        self.array_slots = [(slot, planes[node], node.size) for slot, node in enumerate(arrays) if node in planes]
        self.scalar_slots = [(slot, planes[n]) for slot, n in enumerate(scalars) if n in planes and n.abstract]
        returned = {node for nodes in trace.returned if isinstance(nodes, tuple) for node in nodes}
        self.passed_through = [(node, number) for node, number in planes.items() if node in returned]

    def __call__(
        self, planes: Sequence[Any], choice: Choice, lengths: Sequence[int] = (), things: Sequence[Any] = ()
    ) -> Any:
        runtime, leases, words = self.runtime, self.leases.copy(), self.words.copy()
        for slot, number, room in self.array_slots:
            plane = planes[number]
            leases[slot] = (buffer_on(runtime, plane) if type(plane) is Node else runtime.upload(plane, room)).lease
        for slot, number in self.scalar_slots:
            plane = planes[number]
            is_node = type(plane) is Node
            words[slot] = (
                plane.word if is_node else uniforms.word(plane, dtypes.register(dtypes.canonical(plane.dtype)))
            )
        values = {}
        for node, buffer in zip(self.outputs, runtime.run(self.executable, leases, words, lengths), strict=True):
            assert buffer is not None
            values[node] = Node(self.trace.spec_of(node, lengths), choice)
            values[node].settle(runtime, buffer)
        for node, number in self.passed_through:
            plane = planes[number]
            values[node] = plane if type(plane) is Node else data_node(plane.copy())
        return self.trace.result(values, lengths, things)


class _Kept(NamedTuple):
    trace: Trace
    replays: dict[Hashable, Replay]  # by the layouts of the planes


class Jitted(Generic[Parameters, Returned]):
    """A function that `jit` has wrapped. It pickles as the function and its options alone."""

    def __init__(self, fn: Callable[Parameters, Returned], donate: Any = (), dynamic: Any = None) -> None:
        functools.update_wrapper(self, fn, updated=())
        self._fn, self._options = fn, Options(fn, donate, dynamic)
        self._name = getattr(fn, "__name__", "a jitted function")
        self._lock = threading.RLock()
        self._traces: OrderedDict[Hashable, list[_Kept]] = OrderedDict()  # the latest last
        # What earlier calls have shown:
        self._floats: DType | None = FLOAT32
        self._wide: set[Hashable] = set()  # the signatures whose floats meet wide arrays
        self._exact: dict[Hashable, str] = {}  # the signatures that cannot have run-time lengths, and why
        self._varying: dict[Read, bool] = {}  # attributes whose arrays change, and whether they can be inputs
        self._retraces: Counter[str] = Counter()  # by the attributes that caused them
        self._stale = ""  # an assignment to an array that it closes over
        tracers.add(self)

    def forget(self) -> None:
        with self._lock:
            self._traces.clear()

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name  # decorated at the top of a module, where the name now means us
        return Jitted, (self._fn, *self._options.given)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Returned:
        state = context.current()
        if state.tracing or (state.tapes and any(tape.opens_jit for tape in state.tapes)):
            if state.follow is not None:
                state.follow([self._fn, *trees.flatten((args, kwargs))[0]])
            return call_with_arrays(self._fn, args, kwargs)  # its ops join those around it
        for tape in state.tapes:
            tape.append(functools.partial(call_with_arrays, self._fn, *snapshot((args, kwargs))))
        if self._stale:
            self._warn()
        call = Arguments(args, kwargs, self._options, self._floats)
        if self._wide and call.signature in self._wide:
            call = call.with_floats(FLOAT64)
        if call.lengths and call.signature in self._exact:
            call = call.again(exact=self._exact[call.signature])
        choice = current_choice()
        runtime = choice.runtime()
        with self._lock:
            if (replay := self._replay(call, runtime)) is None:
                signature = call.signature
                call.planes.clear()  # they would count as holders of what is donated
                call, replay = first_that_works(lambda call: self._traced(call, runtime), call.again())
                if call.floats is None:
                    self._floats = None
                elif call.floats is FLOAT64 and call.signature != signature and not call.exact:
                    self._wide.add(signature)
                if call.signature != signature and call.exact:
                    self._exact[signature] = call.exact
        if call.donated:
            give_away(call, self._name)
        return replay(call.planes, choice, call.values, call.things)

    def _replay(self, call: Arguments, runtime: Runtime) -> Replay | None:
        """That of a kept trace which holds. The call's planes are completed, and made ready for it."""
        key = call.signature, runtime
        for kept in reversed(self._traces.get(key, ())):
            trace, survey = kept.trace, None
            if trace.holds(call.values) and (not trace.findings or (survey := trace.findings.match(call.objects))):
                self._traces.move_to_end(key)
                return self._ready(kept, call, survey, runtime)
        return None

    def _ready(self, kept: _Kept, call: Arguments, survey: Survey | None, runtime: Runtime) -> Replay:
        if survey is not None:
            call.things, first = survey.things, len(call.planes)
            call.planes += survey.taken.planes if survey.taken else ()
            call.donated += [(survey.things[n], [first + i for i in survey.inputs[n][1]]) for n in kept.trace.spent]
            survey.taken = None  # it would count as a holder of what is donated
        make_ready(call, runtime)
        layouts = [layout_on(runtime, plane) if type(plane) is Node else None for plane in call.planes]
        for number in call.loose:
            layouts[number] = None
        if (replay := kept.replays.get(key := tuple(layouts))) is None:
            replay = kept.replays[key] = Replay(kept.trace, runtime, key)
        return replay

    def _traced(self, call: Arguments, runtime: Runtime) -> Replay:
        if (replay := self._replay(call, runtime)) is not None:
            return replay
        key = call.signature, runtime
        others = [kept for kept in self._traces.get(key, ()) if self._may_serve_again(kept.trace, call)]
        if others:
            self._count_retrace(others[-1].trace, call)
        varying = {read for read, can_be_input in self._varying.items() if can_be_input}
        try:
            trace = Trace(self._fn, call, varying)
        except TraceError:
            if not varying:
                raise
            trace = Trace(self._fn, call, ())  # it needs their values
            self._varying = dict.fromkeys(self._varying, False)
        kept, survey, trace.survey = _Kept(trace, {}), trace.survey, None
        replay = self._ready(kept, call, survey, runtime)
        for x in filter(lambda x: x is not None, (ref() for ref in trace.closed_over)):
            x._notes = x._notes or Notes()  # type: ignore[union-attr]
            x._notes.watch(self._note_assignment)  # type: ignore[union-attr]
        if trace.findings and not trace.findings.match(
            call.objects
        ):  # it changed what cannot be put back, so cannot be replayed
            return replay
        self._traces.pop(key, None)
        self._traces[key] = [*others, kept]
        while sum(map(len, self._traces.values())) > settings.current.traces:
            oldest = next(iter(self._traces))
            del self._traces[oldest][0]
            if not self._traces[oldest]:
                del self._traces[oldest]
        return replay

    def _may_serve_again(self, trace: Trace, call: Arguments) -> bool:
        """Not if arrays that were its constants have changed. Those are to be inputs."""
        changes = list(trace.findings.changes(call.objects)) if trace.findings else []
        constants = [read for read, has_arrays in changes if has_arrays and not read.is_input]
        self._varying = dict.fromkeys(constants, True) | self._varying
        return not constants

    def _count_retrace(self, trace: Trace, call: Arguments) -> None:
        for read, _ in trace.findings.changes(call.objects) if trace.findings else ():
            self._retraces[read.name] += 1
            if self._retraces[read.name] == _MANY_RETRACES:
                warnings.warn(
                    f"{self._name} is traced again and again, because the attribute {read.name!r} keeps changing. "
                    "Keep it in a ts.Array of one shape, pass it as an argument, or use it outside the function",
                    RuntimeWarning,
                    stacklevel=6,
                )

    def _note_assignment(self, what: str) -> None:
        self._stale = what

    def _warn(self) -> None:
        what, self._stale = self._stale, ""
        warn_at(
            users_line(),
            f"{self._name} closes over an array that has since been assigned to ({what}). Under jit such an array is a "
            "constant, so the function may keep its old value; pass it as an argument",
        )


@overload
def jit(fn: Callable[..., Returned], *, donate: Any = ..., dynamic: Any = ...) -> Callable[..., Returned]: ...
@overload
def jit(*, donate: Any = ..., dynamic: Any = ...) -> Callable[[Callable[..., Returned]], Callable[..., Returned]]: ...
def jit(
    fn: Any = ..., *, donate: int | str | Iterable[int | str] = (), dynamic: Mapping[int | str, Any] | None = None
) -> Any:
    """Trace `fn` once for each signature of its arguments, and from then on replay its plan.

    Arguments may nest in lists, tuples and dicts. Arrays count by shape and dtype; Python floats are
    passed at run time unless `fn` needs their values; anything else counts by value, and by the attributes
    that `fn` reads. Arrays that `fn` closes over are constants, and what depends on them alone is computed once.

    A float passed at run time is a float32, in arithmetic with other floats too, unless one meets a 64-bit array.
    Assigning to an argument, as in `x += 1`, does not reach the caller's array; return the new value instead.

    `donate` names arguments, by position or name, whose memory the results may reuse; using one of their arrays
    afterwards raises `DonatedError`. `dynamic` maps arguments likewise to the axes whose lengths are known only at
    run time: an axis, several, a dict of axes and names, or True for an integer. Without `fn`, it is a decorator.

    >>> double = ts.jit(lambda x: x * 2, dynamic={"x": 0})
    >>> np.asarray(double(np.arange(3))).tolist()
    [0, 2, 4]
    """
    if fn is ...:
        return functools.partial(jit, donate=donate, dynamic=dynamic)
    check_callable(fn, "jit")
    return Jitted(fn, donate, dynamic)


def trace_call(fn: Any, args: Sequence[Any], exact: str = "") -> Trace:
    """Trace as `jit` would, with the options that `fn` has if it is jitted."""
    if type(fn) is functools.partial and type(fn.func) is Jitted and not fn.keywords:  # a method
        fn, args = fn.func, (*fn.args, *args)
    options = fn._options if type(fn) is Jitted else Options(fn)
    return first_that_works(lambda call: Trace(fn, call, ()), Arguments(args, {}, options, FLOAT32, exact))[1]


def explain(fn: Callable[..., Any], *args: Any, backend: str | None = None, portable: bool = True) -> Plan:
    """The plan that `jit(fn)` would replay for these arguments. Each of its `.launches` has `.source`.

    Its `.notes` say what, if anything, needed the value of a length that was to be known at run time.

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
    with assuming(target):
        trace = getattr(type(fn), "_trace_as_run", trace_call)(fn, args)  # a model marks its own lengths
        try:
            return replace(compile_graph(trace.graph()[0], target), notes=trace.notes)
        except LimitError as error:  # a run would go on with exact sizes too
            trace = trace_call(fn, args, exact=f"LimitError: {error}")
    return replace(compile_graph(trace.graph()[0], target), notes=trace.notes)
