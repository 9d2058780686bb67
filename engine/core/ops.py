"""Applying an op to arrays, and the tapes on which gradients and the parity harness watch that happen."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from twinshade.core import context
from twinshade.core.arrays import Array
from twinshade.core.evaluation import evaluate
from twinshade.core.graph import Node, data_node, op_node
from twinshade.runtime.choice import current_choice
from twinshade.shared.contract.kernel import MAX_INPUTS
from twinshade.shared.definitions.op import Op, define
from twinshade.shared.errors import DTypeError

MAX_DEPTH = 192  # a longer chain of pending ops is computed without being asked for
MAX_HELD = 2**24  # and so is one that has gathered many arrays, with this many elements among them


class Record(NamedTuple):
    """One application of an op to real arrays."""

    op: Op
    arguments: tuple[Any, ...]
    result: Array
    label: str


class Tape(list[Any]):
    """Records in the order of their calls.

    Unless it `opens_jit`, a jitted function replays its plan as usual, and leaves here a function
    that would apply its ops one by one.
    """

    opens_jit = True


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
    definition = define(op, *key)
    state = context.current()
    if definition.size:
        node = op_node(definition, tuple(inputs), state.choice or current_choice())
    else:
        node = data_node(np.empty(*definition.spec))
    result = Array(node)
    if state.tapes:
        # Arrays can be assigned to later, so a record holds handles of its own.
        held = tuple(Array(a._node) if type(a) is Array else a for a in arguments)
        record = Record(op, held, Array(node), state.label)
        for tape in state.tapes:
            tape.append(record)
    is_long = node.depth > MAX_DEPTH or (node.held > MAX_HELD and node.held > MAX_INPUTS * node.largest)
    if is_long and not (state.tracing or node.abstract):
        _shorten(node, inputs)
    return result


def _shorten(node: Node, inputs: Sequence[Node]) -> None:
    if node.size <= max(x.size for x in inputs) or node.depth > 2 * MAX_DEPTH:  # rather not at a broadcast
        evaluate([node])


def _apply_to_planes(op: Op, arguments: Sequence[Any]) -> Array:
    if not op.planewise:
        raise DTypeError(f"{op.name}: complex arrays are not supported; use ts.real, ts.imag or ts.abs first")

    def plane(pick: Callable[[Array], Node]) -> Node:
        return apply(op, *(Array(pick(a)) if type(a) is Array else a for a in arguments))._node

    return Array(plane(lambda a: a._node), plane(lambda a: a._imag or a._node))
