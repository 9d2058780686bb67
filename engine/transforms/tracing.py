"""Running a function on placeholders, to learn its graph."""

import weakref
from collections.abc import Callable, Container, Sequence
from functools import partial
from math import prod
from typing import Any, TypeVar

import numpy as np

from twinshade.compiler import Graph, Leaf
from twinshade.core import context, trees
from twinshade.core.arrays import Array, asarray
from twinshade.core.flattening import flatten, layout_on
from twinshade.core.graph import Node, placeholder, walk
from twinshade.core.handles import births
from twinshade.core.keeping import Packing
from twinshade.core.ops import apply
from twinshade.runtime.choice import current_choice
from twinshade.runtime.runtime import Runtime
from twinshade.shared.contract.layout import Layout
from twinshade.shared.definitions.op import Spec
from twinshade.shared.dtypes import FLOAT32, FLOAT64, is_wide
from twinshade.shared.errors import BackendError, TraceError
from twinshade.shared.formulas import Formula, Length
from twinshade.shared.ops import views
from twinshade.shared.sizes import Scope, Size, capacities, formula_of, is_dense, is_size, varies
from twinshade.transforms.arguments import Arguments, Marked, holds_wide
from twinshade.transforms.attributes import Spy
from twinshade.transforms.checks import checked, report
from twinshade.transforms.constants import find_constants
from twinshade.transforms.outcomes import carry_out, describe, is_plain
from twinshade.transforms.survey import Read, Survey

Made = TypeVar("Made")


class _WideFloats(Exception):
    """A Python float that was traced as a float32 meets a wide array."""


class Trace:
    """A function's graph for one signature, which serves a call for as long as it `holds` and its `findings` match.

    `placeholders` match the call's planes, and then the attributes that are inputs. `constants` are the pending nodes
    that do not depend on them and are worth computing once; a plan reads them like any other array. With no `varying`,
    objects are not watched. `survey` is that of the call itself, for its first replay to take.
    """

    def __init__(self, fn: Callable[..., Any], call: Arguments, varying: Container[Read] | None = None) -> None:
        self.placeholders: list[Node] = []
        self._loose, self._scope = call.loose, Scope()
        self._scope.names = [name for name, _ in call.lengths]
        for (_, value), length in call.lengths.items():
            self._scope.length(value, length.lo, length.hi)
        used: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()
        start = next(births)
        spy = Spy(varying or (), self._stand_in, start)
        sizes, follow = self._scope if call.lengths else None, None if varying is None else spy.follow
        try:
            with context.changed(tracing=True, tapes=(), used=used, sizes=sizes, follow=follow), spy:
                stand_ins = map(self._stand_in, call.leaves, call.kinds)
                args, kwargs = trees.frozen(trees.unflatten(call.structure, stand_ins))
                for number, x in enumerate(call.objects if follow else ()):
                    spy.note(Read(None, number), x, any(x is leaf for leaf, _ in call.donated))
                spy.follow([fn] if follow else ())
                result, fault = checked(partial(fn, *args, **kwargs)) if follow else (fn(*args, **kwargs), None)
                self.checks = fault is not None
                outcome = describe((result, fault) if self.checks else result, spy.changes(), spy.survey, start)
                leaves, self.structure = trees.flatten(outcome)
                self._shapes: dict[Node, Sequence[Any]] = {}
                self._dense: dict[Node, Node] = {}
                self.returned, self._is_plain = list(map(self._returned, leaves)), is_plain(outcome)
                self.spent = spy.spent(call.objects)  # the numbers of the things that are donated
                del args, kwargs, result, fault, outcome, leaves
        finally:
            self._scope.close()
        self.survey: Survey | None = spy.survey
        self.findings = spy.findings if spy.survey.things else None
        own = (x for x in list(used.values()) if not x._node.abstract and id(x) not in spy.survey.numbers)
        self.closed_over = list(map(weakref.ref, own))
        donated = [n for _, numbers in call.donated for n in numbers]
        donated += [len(call.planes) + n for number in self.spent for n in spy.survey.inputs[number][1]]
        self.donated = [self.placeholders[number] for number in donated]
        self.guards = list(self._scope.guards)
        self.notes = _notes(call, self._scope)
        nodes = [node for planes in self.returned if isinstance(planes, tuple) for node in planes]
        if call.floats is FLOAT32 and call.has_floats and (holds_wide(call.leaves) or _widens_a_float(nodes)):
            raise _WideFloats
        self.constants = find_constants(nodes)
        constant = set(self.constants)
        self.outputs = list(dict.fromkeys(x for x in nodes if x.source is not None and x not in constant))

    def _size(self, n: int | Length) -> Any:
        return self._scope.size(Formula.of(n))

    def _stand_in(self, leaf: Any, kind: Any) -> Any:
        if kind[0] in ("static", "size"):
            return self._size(kind[1]) if type(leaf) is Marked else leaf
        if kind[0] == "packed":
            return self._packed(kind[1], kind[2])
        role, spec, uniforms = kind[:3]
        shape = tuple(map(self._size, spec.shape))
        stored = Spec((prod(capacities(shape)),), spec.dtype) if varies(shape) else spec
        nodes = [placeholder(stored, is_uniform) for is_uniform in uniforms]
        nodes[0].weak = role == "float"
        self.placeholders += nodes
        x = Array(*nodes)
        return apply(views.laid_out, x, shape, Layout.flat(stored.shape[0])) if varies(shape) else x

    def _packed(self, packing: Packing, parts: Sequence[tuple[Spec, bool]]) -> Array:
        """The plan takes its parts, and unpacks them itself."""
        nodes = [placeholder(*part) for part in parts]
        self.placeholders += nodes
        return Array(packing.of(iter(nodes), current_choice()))

    def _returned(self, leaf: Any) -> Any:
        if type(leaf) is not Array:
            return _Other(leaf.formula if is_size(leaf) else leaf)
        leaf._read()
        if not varies(leaf.shape):
            return leaf._planes
        if not leaf._node.size:
            return _Other(Spec(tuple(map(formula_of, leaf.shape)), leaf.dtype))  # type: ignore[arg-type]
        for node in leaf._planes:  # the caller's array has no padding between its rows
            if node not in self._dense:
                dense = node if is_dense(leaf.shape) else apply(views.reshape, Array(node), (leaf.size,))._node
                self._dense[node] = dense
                self._shapes[dense] = [n.formula if type(n) is Size else n for n in leaf.shape]
        return tuple(self._dense[node] for node in leaf._planes)

    def holds(self, lengths: Sequence[int]) -> bool:
        return not self.guards or all(guard.holds(lengths) for guard in self.guards)

    def spec_of(self, output: Node, lengths: Sequence[int]) -> Spec:
        if output not in self._shapes:
            return output.spec
        return Spec(
            tuple([n if isinstance(n, int) else n.at(lengths) for n in self._shapes[output]]), output.spec.dtype
        )

    def graph(
        self, runtime: Runtime | None = None, layouts: Sequence[Layout | None] = ()
    ) -> tuple[Graph, list[Node], list[Node]]:
        """The graph of a run, with the arrays and scalars that it takes. `layouts` are the placeholders'."""
        given = dict(zip(self.placeholders, layouts, strict=False))
        sources = walk(self.outputs, set(self.constants).__contains__)
        graph, arrays, scalars = flatten(sources, lambda x: given.get(x) or layout_on(runtime, x), self.outputs)
        numbers, steps = {node: number for number, node in enumerate(sources)}, list(graph.steps)
        for node in (self.placeholders[number] for number in self._loose):
            if node in numbers:
                steps[numbers[node]] = Leaf(node.spec, Layout.flat(node.size), is_loose=True), ()
        returned = {node for planes in self.returned if isinstance(planes, tuple) for node in planes}
        donated = tuple(numbers[node] for node in self.donated if node in arrays and node not in returned)
        return graph._replace(steps=tuple(steps), donated=donated, reuses=bool(donated)), arrays, scalars

    def result(self, values: dict[Node, Node], lengths: Sequence[int] = (), things: Sequence[Any] = ()) -> Any:
        """What the function returns, where its outputs and placeholders have these values. Its assignments are made."""
        leaves = [x.at(lengths) if type(x) is _Other else Array(*[values.get(n, n) for n in x]) for x in self.returned]
        outcome = trees.unflatten(self.structure, leaves)
        if self.checks:
            report(outcome[0][1])
        result = outcome[0] if self._is_plain else carry_out(outcome, things)
        return result[0] if self.checks else result


class _Other:
    """Something returned that no plan computes: a size, an empty array or a constant."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def at(self, lengths: Sequence[int]) -> Any:
        if type(self.value) is Formula:
            return self.value.at(lengths)
        if type(self.value) is Spec:
            return asarray(np.empty([n.at(lengths) for n in self.value.shape], self.value.dtype))  # type: ignore[attr-defined]
        return self.value


def _widens_a_float(results: Sequence[Node]) -> bool:
    """Whether a Python float, or a scalar made from one, is the input of a wide value."""
    floats: set[Node] = set()
    for node, source in walk(results).items():
        is_from_float = source is not None and not floats.isdisjoint(source[1])
        if is_from_float and is_wide(node.spec.dtype):
            return True
        if node.weak or (is_from_float and not node.spec.shape and node.spec.dtype is FLOAT32):
            floats.add(node)
    return False


def _notes(call: Arguments, scope: Scope) -> tuple[str, ...]:
    """What ties a trace to fewer lengths than its capacities hold."""
    if call.exact:
        return (f"planned for exact sizes, since with run-time lengths: {call.exact}",)
    names = [str(name) for name, _ in call.lengths]
    notes = (
        f"planned for {name} = {scope.values[number]} alone, since {asker} needs its value"
        for formula, asker in scope.pinned.items()
        for number, name in enumerate(names)
        if number in formula.lengths
    )
    return tuple(dict.fromkeys(notes))


def first_that_works(make: Callable[[Arguments], Made], call: Arguments) -> tuple[Arguments, Made]:
    """The call that could be traced, and its trace. A function that needs plain floats or plain sizes gets them."""
    try:
        return call, make(call)
    except BackendError:
        raise
    except _WideFloats:
        return first_that_works(make, call.with_floats(FLOAT64))
    except Exception as error:
        if isinstance(error, TraceError) and call.has_floats:
            try:
                return (fixed := call.with_floats(None)), make(fixed)
            except Exception:
                if not call.lengths:
                    raise
        if not call.lengths:
            raise
        reason = f"{type(error).__name__}: {error}"
    return first_that_works(make, call.again(exact=reason))
