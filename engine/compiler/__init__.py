"""Graph to plan: lower composites, updates and long reductions, fuse into kernels, generate each, assign buffers."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from twinshade.shared.contract import lanes
from twinshade.shared.contract.kernel import Kernel
from twinshade.shared.contract.plan import Plan, Target
from twinshade.shared.errors import LimitError

from .buffers import assemble
from .composites import expand_composites
from .fuse import Group, fuse
from .kernels import Built, build_stage
from .loops import loop_stage
from .merge import is_plain_map, merge_maps
from .ownership import hand_over, reuse
from .patches import with_patches
from .planes import part_planes
from .split import split_reductions
from .stages import Order, Stage, copy_of, flat_layout
from .streams import find_streams
from .values import Carried, Graph, Leaf, Loop, Value, values_of

__all__ = ["Carried", "Graph", "Leaf", "Loop", "compile_graph"]

Expect = Callable[[str], None]
Choose = Callable[[Kernel], Hashable]


def compile_graph(
    graph: Graph, target: Target, expect: Expect = lambda source: None, choose: Choose = lambda kernel: None
) -> Plan:
    """The plan's results are the graph's outputs and then its spares, with None for a spare not stored.

    `expect` hears of most programs as soon as they are written. `choose` may name a kernel's schedule, which must
    lay its result out as the default does.
    """
    try:
        return _compile(graph, target, expect, choose, counts_on_reuse=graph.reuses)
    except LimitError:
        if not graph.reuses:
            raise
    return _compile(
        graph, target, expect, choose, counts_on_reuse=False
    )  # a launch may have been left short of bindings


def _compile(graph: Graph, target: Target, expect: Expect, choose: Choose, counts_on_reuse: bool) -> Plan:
    values = values_of(graph)
    outputs, spares, donated = (
        [values[n] for n in numbers] for numbers in (graph.outputs, graph.spares, graph.donated)
    )
    stages = list(_stages(graph, values, outputs, donated, target, expect, choose))
    if graph.is_body:
        for number, value in enumerate(outputs):
            if value.layout != flat_layout(value):
                stages.append(copy_of(value, flat_layout(value), target))
                outputs[number] = stages[-1].outputs[0]
    stages = _needed(stages, outputs)
    ranks, kernels = {stage: rank for rank, stage in enumerate(stages)}, {stage: stage.kernel for stage in stages}
    order, results = Order(stages), set(outputs)
    part_planes(order, results, target)
    maps = [
        stage for stage in order.waits if (graph.is_body or stage.outputs[0] in results) and _may_merge(stage, graph)
    ]
    merge_maps(order, maps, set(donated if counts_on_reuse else ()), target)
    hand_over(order, results, set(donated), target)
    if graph.reuses:
        reuse(order, results, donated)
    stages = order.hastened(order.sorted(lambda stage: ranks.get(stage, len(ranks))), results)
    for stage in stages:
        if stage.kernel and stage.kernel is not kernels.get(stage, stage.kernel):
            stage.generate(target, graph.once, choose(stage.kernel))
    scalars = sum(value.scalar is not None for value in values)
    return assemble([value for value in values if value.is_input], scalars, stages, outputs, spares, target)


def groups_of(
    values: list[Value], outputs: Collection[Value], donated: Collection[Value], target: Target
) -> list[Value | Group]:
    """The kernels in the making, and the values that loops leave, producers first."""
    values = expand_composites(find_streams(values, outputs, target), target)
    values = split_reductions(with_patches(values, donated), target)
    stored = {*outputs, *(x for value in values if value.patch for x in (value, value.patch.target))}
    stored.update(x for value in values if value.carried for x in value.inputs)
    groups = {group.root: group for group in fuse(values, stored, target)}
    return [groups.get(value, value) for value in values if value in groups or value.carried]


def _stages(
    graph: Graph,
    values: list[Value],
    outputs: list[Value],
    donated: list[Value],
    target: Target,
    expect: Expect,
    choose: Choose,
) -> Iterator[Stage]:
    """Each is generated before the next is built, since a kernel must know the layouts of its inputs."""
    inputs = {(x.shape, x.dtype) for x in values if x.is_input}  # an output like one may come back as it
    built: dict[Hashable, Built] = {}
    loops: dict[tuple[object, ...], dict[int, Value]] = {}
    for value in values:
        if value.carried:
            loops.setdefault((value.carried.loop, *value.inputs), {}).setdefault(value.carried.number, value)
    for group in groups_of(values, outputs, donated, target):
        if isinstance(group, Value):
            assert group.carried is not None
            if wanted := loops.pop((group.carried.loop, *group.inputs), None):
                yield loop_stage(
                    group.carried.loop,
                    group.inputs,
                    wanted,
                    partial(compile_graph, target=target, expect=expect, choose=choose),
                )
            continue
        stage, root = build_stage(group, built), group.root
        assert stage.kernel is not None
        if group.is_output and ((root.shape, root.dtype) in inputs or root not in outputs):
            stage.kernel = replace(stage.kernel, keep_flat=True)
        stage.generate(target, graph.once, choose(stage.kernel))
        for launch in () if stage.kernel.keep_flat and graph.reuses else stage.generated.launches:
            expect(launch.source)
        yield stage


def _may_merge(stage: Stage, graph: Graph) -> bool:
    """Whether it makes some state. Merging forgoes tiles, so a move is left alone unless memory is at stake."""
    kernel = stage.kernel
    if kernel is None or graph.once or not (stage.generated.layout.is_flat and is_plain_map(kernel)):
        return False
    return graph.is_body or (kernel.keep_flat and (graph.reuses or lanes.is_elementwise(kernel)))


def _needed(stages: Sequence[Stage], outputs: Sequence[Value]) -> list[Stage]:
    """Drop the stages whose only readers were simplified away."""
    wanted, kept = set(outputs), []
    for stage in reversed(stages):
        if not wanted.isdisjoint(stage.outputs):
            wanted.update(stage.needs)
            kept.append(stage)
    return kept[::-1]
