"""Places the plan of a loop's body inside the plan around it."""

from collections.abc import Callable, Mapping, Sequence

from twinshade.shared.contract.layout import Layout
from twinshade.shared.contract.plan import Generated, Plan, Repeat
from twinshade.shared.definitions.op import Definition, Spec
from twinshade.shared.expressions.expr import const
from twinshade.shared.formulas import Formula

from .stages import Stage
from .values import Graph, Leaf, Loop, Value


def loop_stage(
    loop: Loop, given: Sequence[Value], wanted: Mapping[int, Value], compile_body: Callable[[Graph], Plan]
) -> Stage:
    """`wanted` holds those of the carried values that the graph names, by number."""
    count = len(loop.body.outputs)
    starts, others = given[:count], given[count:]
    outputs = [
        wanted.get(n) or Value(Definition("loop", Spec(x.shape, x.dtype), (), const(0)), [])
        for n, x in enumerate(starts)
    ]
    for value in outputs:
        value.layout = Layout.flat(value.size)
    leaves = [(Leaf(Spec(x.shape, x.dtype), x.layout, x.is_loose), ()) for x in (*outputs, *others)]
    steps = loop.body.steps
    plan = compile_body(loop.body._replace(steps=(steps[0], *leaves, *steps[1 + len(given) :])))

    # The body numbers its buffers from the carried values on, and a stage from its inputs.
    inputs = [x for x in others if x.scalar is None]
    buffers = [*range(len(inputs), len(inputs) + count), *range(len(inputs)), *range(plan.inputs, len(plan.buffers))]
    scalars: list[int | Formula | None] = [None, *(x.scalar for x in others if x.scalar is not None), *plan.derived]
    trips = stored = None
    if loop.count is None and others[-1].scalar is None:
        stored = len(inputs) - 1
    else:
        trips = len(scalars)
        scalars.append(others[-1].scalar if loop.count is None else loop.count)
    swaps = _swaps(buffers[:count], [buffers[result.buffer] for result in plan.results if result])
    inner = tuple(x.renumbered(0, buffers, range(len(scalars))) for x in plan.loops)
    repeat = Repeat(0, len(plan.launches), 0, trips, stored, buffers[0] if loop.is_conditional else None, swaps, inner)
    stage = Stage(None, inputs, outputs, scalars, dict(zip(outputs, starts, strict=True)))
    launches = tuple(launch.renumbered(buffers) for launch in plan.launches)
    stage.generated = Generated(Layout.flat(0), launches, plan.buffers[plan.inputs :], (repeat,))
    return stage


def _swaps(carried: Sequence[int], results: list[int]) -> tuple[tuple[int, int], ...]:
    """The exchanges that bring each result to the buffer of its carried value."""
    swaps = []
    for number, home in enumerate(carried):
        if (place := results[number]) != home:
            swaps.append((home, place))
            results = [{home: place, place: home}.get(n, n) for n in results]
    return tuple(swaps)
