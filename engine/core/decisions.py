"""What a run stores and overwrites, and by which plan.

Deciding takes many passes over a graph, and the steps of a loop come to the same answer each time. So one pass notes
all that the answer depends on, and the device remembers its answers by that.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from twinshade.compiler import Graph
from twinshade.core import families
from twinshade.core.flattening import flatten, layout_on
from twinshade.core.graph import Node, Source, Sources, joined, walk
from twinshade.core.keeping import Keeping, is_packed
from twinshade.core.overwriting import find_expiring, is_free, other_holders
from twinshade.runtime import settings
from twinshade.runtime.runtime import Runtime

SMALL = 2**20  # elements; a larger array may be a broadcast that fusion would never store
_PER_PLAN = 4  # decisions that a device remembers, for each plan that it may keep


class Survey:
    """The nodes under some targets, which come first, each with its source as it was when we passed."""

    __slots__ = ("foreign", "free", "holders", "key", "nodes", "once", "roots", "sources")

    def __init__(self, targets: list[Node], runtime: Runtime, once: bool) -> None:
        self.once = once
        facts, updated, loops = self._scan(targets, runtime)
        if loops:  # a loop gives all of its results at once, so those that anything still wants are kept
            facts = self._scan([*targets, *(x for node in loops for ref in node.siblings if (x := ref()))], runtime)[0]
        self.free: tuple[int, ...] = ()  # the numbers of the updated arrays that a run might overwrite
        if updated and not (once or loops):
            self.free = tuple([n for n in updated if not self.sources[n] and is_free(self.nodes[n], runtime)])
        self.holders = tuple(other_holders(self.nodes)) if self.free else ()
        self.key = once, self.roots, self.free, self.holders, *facts

    def _scan(self, targets: list[Node], runtime: Runtime) -> tuple[list[Any], list[int], list[Node]]:
        """The facts of every node, the numbers of those that are updated, and the results of loops."""
        nodes = list(dict.fromkeys(targets))
        numbers = dict(zip(nodes, range(len(nodes)), strict=True))
        sources: list[Source | None] = []
        self.nodes, self.sources, self.roots = nodes, sources, len(nodes)
        self.foreign: list[Node] = []  # pending on other devices
        facts: list[Any] = []
        choice, updated, loops = targets[0].choice, [], []
        for node in nodes:
            sources.append(source := node.source)
            if source is None:
                buffer = node.buffers.get(runtime)
                facts += node.spec, buffer and buffer.layout, node.word is None and not node.words
                continue
            if node.choice is not choice:
                if node.choice is None:
                    facts.append(None)
                elif node.choice.runtime() is not runtime:
                    self.foreign.append(node)
                    continue
            definition, inputs = source
            facts += definition, node.handles, node.users, node.depth, node.costly, node.seen
            for x in inputs:
                if x not in numbers:
                    numbers[x] = len(nodes)
                    nodes.append(x)
                facts.append(numbers[x])
            if definition.region is not None:
                updated.append(numbers[inputs[definition.region.slot]])
            if node.siblings:
                loops.append(node)
        return facts, updated, loops


class Decision(NamedTuple):
    """The graph to plan and its lengths. The rest are numbers of a survey's nodes."""

    graph: Graph
    lengths: Sequence[int]
    arrays: list[int]
    scalars: list[int]
    results: list[int]
    expiring: list[int]


def decide(survey: Survey, runtime: Runtime) -> Decision | None:
    """None if another thread has computed some of the nodes since the survey."""
    nodes = survey.nodes
    sources = walk(targets := nodes[: survey.roots])
    if sources != dict(zip(nodes, survey.sources, strict=True)):
        return None
    outputs = dict.fromkeys(node for node in targets if sources[node] is not None)
    spares: list[Node] = []
    expiring: list[Node] = []
    if not survey.once:
        outputs.update(dict.fromkeys(_assigned(sources)))
        if survey.free:
            holders = dict(zip(nodes, survey.holders, strict=True))
            expiring, held = find_expiring(sources, outputs, {nodes[n] for n in survey.free}, holders)
            outputs.update(dict.fromkeys(held))
        outputs.update(dict.fromkeys(_needed_again(sources)))
        spares = [node for node, source in sources.items() if source and node.handles and node not in outputs]
        spares = [node for node in spares if not is_packed(node)]
    steps = _with_uniforms(sources)
    graph, arrays, _ = flatten(steps, lambda node: layout_on(runtime, node), outputs, spares)
    graph = graph._replace(once=survey.once, donated=tuple(map(list(steps).index, expiring)))
    numbers, is_array = {node: number for number, node in enumerate(nodes)}, set(arrays).__contains__
    scalars = [node for node, source in sources.items() if source is None and not is_array(node)]
    parts = ([numbers[node] for node in part] for part in (arrays, scalars, [*outputs, *spares], expiring))
    decision = Decision(*families.choose(graph, runtime), *parts)
    with runtime.lock:
        runtime.decisions[survey.key] = decision
        while len(runtime.decisions) > _PER_PLAN * settings.current.plans:
            runtime.decisions.popitem(last=False)
    return decision


def _with_uniforms(sources: Sources) -> Sources:
    """Each wide scalar is joined from two words."""
    steps: dict[Node, Source | None] = {}
    for node, source in sources.items():
        if node.words:
            source = joined(node)
            steps.update(dict.fromkeys(source[1]))
        steps[node] = source
    return steps


def _assigned(sources: Sources) -> list[Node]:
    """Arrays that were written to and are still held. Left pending, each step of a loop would be a longer graph."""
    return [x for x, source in sources.items() if x.handles and source and source[0].region and x.size <= SMALL]


def _needed_again(sources: Sources) -> list[Node]:
    """Pending nodes that would otherwise be computed over and over, because fusion does not store them.

    These are costly nodes that other pending work uses, and those that an earlier run already computed.
    """
    if not any(source and (node.costly or node.seen) for node, source in sources.items()):
        return []
    edges = Counter(x for source in sources.values() if source for x in source[1])
    wanted: set[Node] = set()
    found, keeping = [], Keeping()
    for node, source in reversed(list(sources.items())):
        if source is None:
            continue
        if not node.seen:
            wanted.update(x for x in source[1] if x.seen and (x.costly or x.depth >= 4))
        if node in wanted or (node.costly and not node.seen and node.users > edges[node]):
            definition = source[0]
            if definition.cost == 0 and not definition.is_costly and node.depth < 16:
                wanted.update(x for x in source[1] if x.costly or x.depth >= 4)  # a view is free; its input is not
            elif keeping.is_worth_keeping(node, source):
                found.append(node)
            else:
                wanted.update(source[1])
    return found[::-1]
