"""A plan for one kernel by itself, so that its schedules can be timed."""

from collections.abc import Hashable
from dataclasses import replace

from twinshade.shared.contract.kernel import Kernel
from twinshade.shared.contract.plan import Plan, Target
from twinshade.shared.contract.uniforms import word
from twinshade.shared.definitions.op import Definition, Spec
from twinshade.shared.expressions.expr import const
from twinshade.shared.formulas import Formula

from .buffers import assemble
from .stages import Stage
from .values import Leaf, Value


def trial_plan(kernel: Kernel, target: Target, schedule: Hashable) -> Plan:
    """It takes the kernel's arrays, and overwrites none. Each scalar is 1, and each length is its capacity."""
    inputs = [Value(Leaf(Spec((x.layout.size,), x.dtype), x.layout), []) for x in kernel.inputs]
    outputs = [Value(Definition("trial", Spec(kernel.shape, dtype), (), const(0)), []) for dtype, _ in kernel.outputs]
    ones = {x.value.number: Formula.of(word(1, x.dtype)) for x in kernel.expressions if x.kind == "uniform"}
    scalars = [ones.get(number) for number in range(max(ones, default=-1) + 1)]
    stage = Stage(replace(kernel, aliases=()), inputs, outputs, scalars).generate(target, False, schedule)
    plan = assemble(inputs, 0, [stage], outputs, (), target)
    return replace(plan, derived=tuple(x and Formula.of(x.bounds[1]) for x in plan.derived))
