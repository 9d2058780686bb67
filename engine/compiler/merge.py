"""Lets maps that work on the same elements share a launch, as an optimiser's parameter and its moments do."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from twinshade.shared.contract.kernel import Kernel
from twinshade.shared.contract.plan import Target
from twinshade.shared.definitions.forms import MAX_INPUTS, Slot, load
from twinshade.shared.dtypes import is_wide
from twinshade.shared.expressions import rewrite
from twinshade.shared.expressions.expr import Expr, Index, make

from .stages import Order, Stage, operand_of
from .values import Value


def merge_maps(order: Order, candidates: Sequence[Stage], donated: Collection[Value], target: Target) -> None:
    """Each candidate joins the earlier ones that make what it reads, or that read the same.

    A `donated` input that it reads in step is counted on to share a binding with an output.
    """
    open_ = set(candidates)
    for stage in candidates:
        whole = [value for value in stage.inputs if value.size >= stage.outputs[0].size]
        related = [order.makers.get(value) for value in whole] + [x for value in whole for x in order.readers[value]]
        for other in dict.fromkeys(related):
            if other is not None and other is not stage and other in open_ and stage in open_:
                first, second = (stage, other) if set(stage.outputs) & set(other.inputs) else (other, stage)
                if _can_merge(order, first, second, donated, target):
                    order.remove(first)
                    order.remove(second)
                    _absorb(stage, first, second)
                    open_.remove(other)
                    order.add(stage)


def is_plain_map(kernel: Kernel) -> bool:
    is_map = not kernel.folds and kernel.place is None and kernel.composite is None
    return is_map and not any(x.kind == "loop" for x in kernel.expressions)


def _can_merge(order: Order, first: Stage, second: Stage, donated: Collection[Value], target: Target) -> bool:
    assert first.kernel is not None and second.kernel is not None
    outputs = first.outputs + second.outputs
    inputs = {*first.inputs, *second.inputs}.difference(outputs)
    if list(map(id, first.kernel.index)) != list(map(id, second.kernel.index)) or len(outputs) > target.most_outputs:
        return False
    if len({is_wide(x.dtype) for x in outputs}) > 1:  # the targets of one draw have one size
        return False
    in_step = {x for x in inputs if x in donated and all(s.reads_in_step(x) for s in (first, second) if x in s.inputs)}
    bound = [*outputs, *inputs.difference(list(in_step)[: len(outputs)])]
    if len(inputs) > MAX_INPUTS or not target.can_bind((x.dtype, x.size) for x in bound):
        return False
    if not all(second.reads_in_step(x) for x in first.outputs if x in second.inputs):
        return False
    pairs = ((first, second), (second, first))
    return not any(order.any_waits_for([x for x in order.before(a) if x is not b], b) for a, b in pairs)


def _absorb(merged: Stage, first: Stage, second: Stage) -> None:
    """Make `merged`, which is one of the two, stand for both."""
    inputs = [x for x in dict.fromkeys(first.inputs + second.inputs) if x not in first.outputs]
    scalars = list(dict.fromkeys([*first.scalars, *second.scalars]))
    elements: dict[Value, Expr] = {}
    for stage in (first, second):
        assert stage.kernel is not None

        def moved(original: Expr, at: Index, stage: Stage = stage) -> Expr:
            source = stage.inputs[original.value.number]
            return elements[source] if source in elements else load(Slot(inputs.index(source), source.dtype), at)

        uniforms = {
            x: make(
                "uniform",
                x.dtype,
                (),
                x.value._replace(number=scalars.index(stage.scalars[x.value.number])),
                (x.lo, x.hi),
            )
            for x in stage.kernel.expressions
            if x.kind == "uniform"
        }
        values = rewrite.replace([value for _, value in stage.kernel.outputs], uniforms, moved)
        elements.update(zip(stage.outputs, values, strict=True))
    assert first.kernel is not None and second.kernel is not None
    head, *more = ((x.dtype, value) for x, value in elements.items())
    ops, operands = tuple(dict.fromkeys(first.kernel.ops + second.kernel.ops)), tuple(map(operand_of, inputs))
    merged.kernel = replace(first.kernel, ops=ops, inputs=operands, value=head[1], more=tuple(more))
    merged.inputs, merged.outputs, merged.scalars = inputs, list(elements), scalars
