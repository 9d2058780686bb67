"""Applying a traced function to a whole batch. The batch is always the first axis."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from twinshade import functions as xp
from twinshade.core.arrays import Array
from twinshade.core.gradients import OpWithRules, Rule, find_rule, no_gradient
from twinshade.core.ops import Call, apply
from twinshade.shared.definitions.batches import with_batch
from twinshade.shared.definitions.op import Definition, Op, Spec
from twinshade.transforms.backward import fit
from twinshade.transforms.calls import Arrays, Flags, Function, Partial, Step, again, with_arrays


class Batched(OpWithRules):
    """An op over a batch. `mapped` says of each array among its arguments whether it has the batch's axis."""

    def __init__(self, op: Op, mapped: tuple[bool, ...]) -> None:
        super().__init__(op.build, op.name, self._find_rule)
        self._op, self._mapped = op, mapped

    def trace(self, *arguments: Any) -> Definition:
        flags = iter(self._mapped)
        own = [_example(x) if isinstance(x, Spec) and next(flags) else x for x in arguments]
        size = next(x.shape[0] for x, one in zip(arguments, own, strict=True) if x is not one)
        return with_batch(self._op.trace(*own), size, {slot for slot, flag in enumerate(self._mapped) if flag})

    def _find_rule(self, position: int) -> Rule | None:
        inner = find_rule(self._op, position)
        if inner is None or inner is no_gradient:
            return inner

        def rule(g: Array, y: Array, *arguments: Any) -> Array | None:
            def for_one(g: Array, y: Array, *arrays: Array) -> Partial:
                own = with_arrays(arguments, arrays)
                part = inner(g, y, *own)
                return [None if part is None else fit(part, own[position]._node.spec, self.name)]

            arrays = [x for x in arguments if type(x) is Array]
            is_mapped = self._mapped[sum(type(x) is Array for x in arguments[:position])]
            return gradients_over_batch(for_one, [g, y, *arrays], [True, True, *self._mapped], [is_mapped])[0]

        return rule


_batched = lru_cache(maxsize=1024)(Batched)


def _example(spec: Spec) -> Spec:
    return Spec(spec.shape[1:], spec.dtype)


def examples(inputs: Arrays, mapped: Flags) -> list[Spec]:
    return [_example(x._node.spec) if flag else x._node.spec for x, flag in zip(inputs, mapped, strict=True)]


def over_batch(function: Function, inputs: Arrays, mapped: Flags, size: int) -> tuple[list[Array], list[bool]]:
    """The results, and which of them have the batch's axis."""
    nodes = {node for node, flag in zip(function.inputs, mapped, strict=True) if flag}

    def run(step: Step, arrays: Arrays) -> Arrays:
        flags = tuple([x._node in nodes for x in step.inputs])
        if not any(flags):
            return again(step, arrays)
        if isinstance(step, Call):
            results, found = step.routine.over_batch(arrays, flags, size)
        else:
            results, found = [apply(_batched(step.op, flags), *with_arrays(step.arguments, arrays))], [True]
        nodes.update(x._node for x, flag in zip(step.outputs, found, strict=True) if flag)
        return results

    return function(inputs, run), [node in nodes for node in function.outputs]


def stretched(arrays: Arrays, mapped: Flags, size: int, wanted: Flags | None = None) -> list[Array]:
    """The arrays, with the batch's axis given to all that lack it, or to those that are `wanted`."""
    rows = zip(arrays, mapped, [True] * len(arrays) if wanted is None else wanted, strict=True)
    return [xp.broadcast_to(x, (size, *x.shape)) if want and not flag else x for x, flag, want in rows]


def each(fn: Callable[..., Arrays], inputs: Arrays, mapped: Flags, size: int) -> tuple[list[Array], list[bool]]:
    """As `over_batch`, for Python code."""
    function = Function(fn, examples(inputs, mapped))
    return over_batch(function, [*inputs, *function.captures], [*mapped, *(False for _ in function.captures)], size)


def gradients_over_batch(rule: Callable[..., Partial], inputs: Arrays, mapped: Flags, kept: Flags) -> Partial:
    """What `rule` gives for each example. Where the batch's axis is not to be `kept`, their sum."""
    size = next(x.shape[0] for x, flag in zip(inputs, mapped, strict=True) if flag)
    parts: list[Array | None] = []

    def present(*arrays: Array) -> Sequence[Array]:
        parts.extend(rule(*arrays))
        return [g for g in parts if g is not None]

    found = iter(stretched(*each(present, inputs, mapped, size), size))
    pairs = zip(parts, kept, strict=True)
    return [None if g is None else next(found) if keep else xp.sum(next(found), axis=0) for g, keep in pairs]
