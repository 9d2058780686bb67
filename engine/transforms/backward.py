"""Reverse-mode differentiation: watch the ops that depend on some arrays, then apply their rules backwards.

Rules are made of ordinary ops. So a gradient is one more lazy graph, which `jit` fuses with the forward
pass, and which an enclosing tape watches like any other: that is all there is to higher orders.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

from twinshade import functions as xp
from twinshade.core import context
from twinshade.core.arrays import Array
from twinshade.core.context import Tape
from twinshade.core.gradients import GradientError, find_rule, gradient, no_gradient
from twinshade.core.graph import Node
from twinshade.core.ops import Call, Record, apply
from twinshade.shared.definitions.forms import Input, Map
from twinshade.shared.definitions.op import Op, Spec
from twinshade.shared.errors import ShapeError

Gradients = dict[Node, Array]  # with respect to each node, of its shape and dtype
Contribution = tuple[Node, Array]


def _same(x: Input) -> Map:
    return Map(x.shape, x.dtype, lambda *index: x[index])


IDENTITY = Op(_same, "identity", planewise=True)
gradient(IDENTITY)(lambda g, y, x: g)

STOP_GRADIENT = Op(_same, "stop_gradient", planewise=True)
gradient(STOP_GRADIENT)(no_gradient)


def alias(x: Array, op: Op = IDENTITY) -> Array:
    """The same values under a node of their own, whose uses a tape can tell from other uses of `x`."""
    y = apply(op, x)
    y._node.weak = x._node.weak
    return y


class CustomStep(NamedTuple):
    """Several ops with one rule, which takes the gradients found so far."""

    results: Sequence[Node]
    rule: Callable[[Gradients], Iterable[Contribution]]


class GradientTape(Tape):
    """Keeps only the steps whose results vary with the `watched` nodes, and watches those results too."""

    def __init__(self) -> None:
        super().__init__()
        self.watched: set[Node] = set()

    def watches(self, x: Any) -> bool:
        return type(x) is Array and not self.watched.isdisjoint(x._planes)

    def check_readable(self, x: Any) -> None:
        """No gradient follows values through the host, so reading them would make it silently zero."""
        if self.watches(x):
            raise GradientError(
                f"an array of shape {x.shape} is being differentiated, so NumPy, math and float() cannot read it. Use "
                "ts functions on it, return it with has_aux=True, or read ts.stop_gradient(x)"
            )

    def append(self, step: Record | Call | CustomStep) -> None:
        if isinstance(step, Call):
            wanted = [self.watches(x) and x.size != 0 for x in step.inputs]
            if not any(wanted):
                return
            step = CustomStep([y._node for y in step.outputs if y.dtype.kind == "f"], partial(_of_call, step, wanted))
        if isinstance(step, CustomStep):
            self.watched.update(step.results)
        elif step.result.dtype.kind == "f" and step.result.size and self.varying(step):
            self.watched.add(step.result._node)
        else:
            return
        super().append(step)

    def varying(self, record: Record) -> list[int]:
        return [
            position
            for position, x in enumerate(record.arguments)
            if self.watches(x) and x.size and find_rule(record.op, position) is not no_gradient
        ]

    def backward(self, seeds: Iterable[Contribution]) -> Gradients:
        """The gradients at the nodes first watched, given those at some results. A missing one is zero."""
        found: Gradients = {}
        _accumulate(found, seeds)
        for step in reversed(self):
            if isinstance(step, CustomStep):
                if any(node in found for node in step.results):
                    _accumulate(found, step.rule(found))
            elif (g := found.pop(step.result._node, None)) is not None:
                _accumulate(found, self._apply_rules(step, g))
        return found

    def _apply_rules(self, record: Record, g: Array) -> Iterable[Contribution]:
        for position in self.varying(record):
            rule, node = find_rule(record.op, position), record.arguments[position]._node
            if rule is None:
                where = f" in node {record.label!r}" if record.label else ""
                raise GradientError(
                    f"{record.op.name}{where}: this op has no gradient rule for its argument {position}; give "
                    "it one with its .gradient method or ts.custom_vjp, or pass that argument through ts.stop_gradient"
                )
            part = rule(g, record.result, *record.arguments)
            if part is not None:
                yield node, fit(part, node.spec, record.op.name)


def _of_call(call: Call, wanted: Sequence[bool], found: Gradients) -> Iterable[Contribution]:
    parts = call.routine.pullback(call.inputs, [found.pop(y._node, None) for y in call.outputs], wanted)
    return [(x._node, g) for x, g, want in zip(call.inputs, parts, wanted, strict=True) if want and g is not None]


def pull_back(
    fn: Callable[[Sequence[Array]], Sequence[Array]],
    inputs: Sequence[Array],
    wanted: Sequence[bool],
    cotangents: Sequence[Array | None],
) -> list[Array | None]:
    """The gradients at the `wanted` inputs of a function of real arrays, given those at its results. None is zero."""
    inputs, tape = [alias(x) if want else x for x, want in zip(inputs, wanted, strict=True)], GradientTape()
    tape.watched.update(x._node for x in compress(inputs, wanted))
    with context.changed(tapes=(*context.current().tapes, tape)):
        outputs = fn(inputs)
    found = tape.backward((y._node, g) for y, g in zip(outputs, cotangents, strict=True) if g is not None)
    return [found.get(x._node) if want else None for x, want in zip(inputs, wanted, strict=True)]


def _accumulate(found: Gradients, contributions: Iterable[Contribution]) -> None:
    for node, g in contributions:
        found[node] = found[node] + g if node in found else g


def fit(g: Array, spec: Spec, op: str) -> Array:
    """A rule's result in its argument's shape and dtype. What was broadcast forwards is summed backwards."""
    if g.shape != spec.shape:
        padded = (1,) * (g.ndim - len(spec.shape)) + spec.shape
        if len(padded) != g.ndim or any(n not in (1, m) for n, m in zip(padded, g.shape, strict=True)):
            raise ShapeError(f"{op}: its gradient rule gave shape {g.shape} for an argument of shape {spec.shape}")
        axes = tuple(axis for axis, n in enumerate(padded) if n != g.shape[axis])
        g = xp.reshape(xp.sum(g, axis=axes) if axes else g, spec.shape)
    return g if g.dtype is spec.dtype else xp.astype(g, spec.dtype)


def watching_tape(leaves: Sequence[Any]) -> GradientTape | None:
    """The innermost differentiation in progress that any of these arrays take part in."""
    tapes = (tape for tape in reversed(context.current().tapes) if isinstance(tape, GradientTape))
    return next((tape for tape in tapes if any(map(tape.watches, leaves))), None)
