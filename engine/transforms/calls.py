"""Functions as data: the steps that Python code applied, which can be applied again to other arrays.

Loops, `vmap` and `remat` hold such functions. All of their arrays are real; `Nest` takes users' values apart.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import Any

from twinshade.core import context, trees
from twinshade.core.arrays import Array
from twinshade.core.context import Tape
from twinshade.core.gradients import find_rule, no_gradient
from twinshade.core.graph import Node, placeholder
from twinshade.core.handles import births
from twinshade.core.ops import Call, Record, apply
from twinshade.shared.definitions.op import Spec

Arrays = Sequence[Array]
Flags = Sequence[bool]
Partial = Sequence[Array | None]  # gradients, with None for zero
Step = Record | Call


class Routine(ABC):
    """Many ops that tapes see as one step, with its own ways to run, to be batched and to be differentiated."""

    name: str

    @abstractmethod
    def run(self, inputs: Arrays) -> Arrays:
        """New nodes for its results. No tape is watching."""

    @abstractmethod
    def pullback(self, inputs: Arrays, cotangents: Partial, wanted: Flags) -> Partial:
        """The gradients at the inputs that are `wanted`."""

    @abstractmethod
    def over_batch(self, inputs: Arrays, mapped: Flags, size: int) -> tuple[Arrays, Flags]:
        """Its results where the `mapped` inputs have a first axis of `size`, and which results have that axis."""

    def __call__(self, inputs: Arrays) -> Arrays:
        state = context.current()
        with context.changed(tapes=()):
            outputs = self.run(inputs)
        if state.used is not None:
            state.used.update((id(x), x) for x in inputs if not x._node.abstract)
        if state.tapes:
            step = Call(self, _handles(inputs), _handles(outputs), state.label)
            for tape in state.tapes:
                tape.append(step)
        return outputs


def _handles(arrays: Arrays) -> tuple[Array, ...]:
    """Arrays can be assigned to later, so a step holds handles of its own."""
    return tuple([Array(x._node) for x in arrays])


class Recording(Tape):
    """Keeps every step. Those that do not depend on `parameters` are shown to the tapes around it too."""

    def __init__(self, parameters: Iterable[Node]) -> None:
        super().__init__()
        self._dependent, self._outer = set(parameters), context.current().tapes

    def check_readable(self, x: Any) -> None:
        for tape in self._outer:
            tape.check_readable(x)

    def append(self, step: Step) -> None:
        super().append(step)
        if any(x._node in self._dependent for x in step.inputs):
            self._dependent.update(x._node for x in step.outputs)
        else:
            for tape in self._outer:
                tape.append(step)


def is_recording() -> bool:
    """Whether the steps now applied may be applied again, under a gradient that has not yet begun."""
    return any(type(tape) is Recording for tape in context.current().tapes)


class Function:
    """`fn`, traced on placeholders. Its inputs are those, and then the arrays that it `captures` from around it.

    If it is not to run `once`, exactly, it may not assign to the arrays around it.
    """

    def __init__(self, fn: Callable[..., Arrays], specs: Iterable[Spec] = (), once: bool = False) -> None:
        parameters = [placeholder(spec) for spec in specs]
        recording = Recording(parameters)
        sealed = context.current().sealed if once else next(births)
        with context.changed(tracing=True, tapes=(recording,), sealed=sealed):
            self.outputs = [x._node for x in fn(*map(Array, parameters))]
        self.steps: list[Step] = []
        needed = dict.fromkeys(self.outputs)
        for step in reversed(recording):
            if any(x._node in needed for x in step.outputs):
                self.steps.append(step)
                needed.update(dict.fromkeys(x._node for x in step.inputs))
        self.steps.reverse()
        self.uses = [node in needed for node in parameters]
        own = {*parameters, *(x._node for step in self.steps for x in step.outputs)}
        self.captures = [Array(node) for node in needed if node not in own]
        self.inputs = [*parameters, *(x._node for x in self.captures)]

    def __call__(self, inputs: Arrays, run: Callable[[Step, Arrays], Arrays] | None = None) -> list[Array]:
        values = dict(zip(self.inputs, inputs, strict=True))
        for step in self.steps:
            with context.changed(label=step.label):
                results = (run or again)(step, [values[x._node] for x in step.inputs])
            values.update(zip((x._node for x in step.outputs), results, strict=True))
        return [Array(values[node]._node) for node in self.outputs]

    def reached(self, flags: Flags, by_gradients: bool = False) -> list[bool]:
        """Which outputs may depend on the flagged inputs."""
        nodes = set(compress(self.inputs, flags))
        for step in self.steps:
            if any(x._node in nodes for x in (_sloped(step) if by_gradients else step.inputs)):
                nodes.update(x._node for x in step.outputs)
        return [node in nodes for node in self.outputs]

    def reaching(self, flags: Flags) -> list[bool]:
        """Which inputs may get a gradient from the flagged outputs."""
        nodes = set(compress(self.outputs, flags))
        for step in reversed(self.steps):
            if any(x._node in nodes for x in step.outputs):
                nodes.update(x._node for x in _sloped(step))
        return [node in nodes for node in self.inputs]


def _sloped(step: Step) -> list[Array]:
    """The inputs that a gradient can reach."""
    if isinstance(step, Call):
        return [x for x in step.inputs if x.dtype.kind == "f"]
    floats = ((n, x) for n, x in enumerate(step.arguments) if type(x) is Array and x.dtype.kind == "f")
    return [x for position, x in floats if find_rule(step.op, position) is not no_gradient]


def again(step: Step, inputs: Arrays) -> Arrays:
    return step.routine(inputs) if isinstance(step, Call) else [apply(step.op, *with_arrays(step.arguments, inputs))]


def with_arrays(arguments: Sequence[Any], arrays: Iterable[Array]) -> list[Any]:
    """`arguments` with others in place of its arrays."""
    others = iter(arrays)
    return [next(others) if type(x) is Array else x for x in arguments]


class Nest:
    """Nested lists, tuples and dicts, as the real `planes` of their arrays and a way to put others in their place."""

    def __init__(self, tree: Any) -> None:
        self.leaves, self._structure = trees.flatten(tree)
        arrays = [x for x in self.leaves if type(x) is Array]
        for x in arrays:
            x._read()
        self.planes = [Array(node) for x in arrays for node in x._planes]

    @property
    def specs(self) -> list[Spec]:
        return [x._node.spec for x in self.planes]

    def of(self, planes: Iterable[Array]) -> Any:
        nodes = (x._node for x in planes)
        leaves = (Array(*[next(nodes) for _ in x._planes]) if type(x) is Array else x for x in self.leaves)
        return trees.unflatten(self._structure, leaves)


def trace_nested(fn: Callable[..., Any], specs: Iterable[Spec] = (), once: bool = False) -> tuple[Function, Nest]:
    """As `Function`, for one that returns anything. The nest is that of its result."""
    results: list[Nest] = []

    def flat(*parameters: Array) -> Arrays:
        results.append(Nest(fn(*parameters)))
        return results[0].planes

    return Function(flat, specs, once), results[0]
