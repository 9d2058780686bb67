"""Applying an op to arrays, and the tapes on which gradients and the parity harness watch that happen."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from twinshade.core import context
from twinshade.core.arrays import Array
from twinshade.core.context import Tape
from twinshade.core.evaluation import evaluate
from twinshade.core.graph import Node, data_node, joined, op_node
from twinshade.runtime.choice import current_choice
from twinshade.shared.definitions.forms import MAX_INPUTS
from twinshade.shared.definitions.op import Op, define, define_in
from twinshade.shared.errors import DTypeError
from twinshade.shared.sizes import varies

MAX_DEPTH = 192  # a longer chain of pending ops is computed without being asked for
MAX_HELD = 2**24  # and so is one that has gathered many arrays, with this many elements among them


class Record(NamedTuple):
    """One application of an op to real arrays."""

    op: Op
    arguments: tuple[Any, ...]
    result: Array
    label: str

    @property
    def inputs(self) -> tuple[Array, ...]:
        return tuple([x for x in self.arguments if type(x) is Array])

    @property
    def outputs(self) -> tuple[Array, ...]:
        return (self.result,)


class Call(NamedTuple):
    """One application of a `routine`: many ops, such as a loop, that a tape sees as one step. Its arrays are real."""

    routine: Any
    inputs: tuple[Array, ...]
    outputs: tuple[Array, ...]
    label: str


@contextmanager
def recording(opens_jit: bool = True) -> Iterator[Tape]:
    tape = Tape()
    tape.opens_jit = opens_jit
    with context.changed(tapes=(*context.current().tapes, tape)):
        yield tape


def apply(op: Op, *arguments: Any) -> Array:
    """The op's lazy result. Arrays among the arguments are its inputs; all else must be hashable."""
    key = list(arguments)
    inputs = []
    for position, argument in enumerate(arguments):
        if type(argument) is Array:
            if argument._imag is not None:
                return _apply_to_planes(op, arguments)
            inputs.append(argument._node)
            key[position] = argument._node.spec
    state, spec = context.current(), None
    if state.sizes is None:
        definition = define(op, *key)
    else:
        definition = define_in(state.sizes, op, *key)
        spec = definition.spec_in(state.sizes)
    if definition.size:
        choice = current_choice()
        if state.tracing and definition.is_wide:  # outside a trace, that waits until a graph is planned
            inputs = [op_node(*joined(x), choice) if x.words else x for x in inputs]
        node = op_node(definition, tuple(inputs), choice, spec)
    elif spec is not None and varies(spec.shape):  # host data would need the values of its other sizes
        node = Node(spec)
        node.abstract = True
    else:
        node = data_node(np.empty(*(spec or definition.spec)))
    result = Array(node)
    if state.used is not None:
        state.used.update((id(a), a) for a in arguments if type(a) is Array and not a._node.abstract)
    if state.tapes:
        # Arrays can be assigned to later, so a record holds handles of its own.
        held = tuple(Array(a._node) if type(a) is Array else a for a in arguments)
        record = Record(op, held, Array(node), state.label)
        for tape in state.tapes:
            tape.append(record)
    if node.depth > MAX_DEPTH or node.held > MAX_HELD:
        bound_chain(node, inputs)
    return result


def bound_chain(node: Node, inputs: Sequence[Node]) -> None:
    """Compute a new node unasked, if too much is pending under it."""
    is_long = node.depth > MAX_DEPTH or node.held > max(MAX_HELD, MAX_INPUTS * node.largest)
    if is_long and not (context.current().tracing or node.abstract):
        is_broadcast = node.size > max(x.size for x in inputs)
        if not is_broadcast or node.depth > 2 * MAX_DEPTH:
            evaluate([node])


def _apply_to_planes(op: Op, arguments: Sequence[Any]) -> Array:
    if not op.planewise:
        raise DTypeError(f"{op.name}: complex arrays are not supported; use ts.real, ts.imag or ts.abs first")

    for argument in arguments:
        if type(argument) is Array:
            argument._read()

    def plane(pick: Callable[[Array], Node]) -> Node:
        return apply(op, *(Array(pick(a)) if type(a) is Array else a for a in arguments))._node

    return Array(plane(lambda a: a._node), plane(lambda a: a._imag or a._node))
