"""The cost model's view of pending nodes: which are worth keeping for later runs, and which stay packed."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from twinshade.compiler import costs
from twinshade.core.graph import Node, Source, op_node, walk
from twinshade.runtime.choice import Choice
from twinshade.shared.definitions.op import Definition
from twinshade.shared.ops.packing import unpacks


class Keeping:
    """Answers for the nodes of one graph, which share their estimates."""

    def __init__(self) -> None:
        self._estimates: dict[Node, costs.Estimate] = {}

    def _estimate(self, root: Node) -> costs.Estimate:
        known = self._estimates
        for node, source in walk([root], known.__contains__).items():
            if source is not None:
                known[node] = costs.derived(node, source[0], [known[x] for x in source[1]])
            elif node not in known:
                dtype = node.spec.dtype
                known[node] = costs.stored(node, node.size, dtype) if node.word is None else costs.uniform(dtype)
        return known[root]

    def is_narrow(self, node: Node) -> bool:
        """Whether it is made from its own elements in fewer bits."""
        return self._estimate(node).is_packed

    def is_worth_keeping(self, node: Node, source: Source) -> bool:
        return costs.is_worth_keeping(self._estimate(node), source[0], list(map(self._estimate, source[1])))

    def is_worth_precomputing(self, node: Node, source: Source) -> bool:
        inputs, shapes = list(map(self._estimate, source[1])), [x.spec.shape for x in source[1]]
        return costs.is_worth_precomputing(self._estimate(node), source[0], inputs, shapes)


class Packing(NamedTuple):
    """How a packed array, or a view of one, is made. Each step reads the one before, and then so many more parts."""

    steps: tuple[tuple[Definition, int], ...]

    def of(self, parts: Iterator[Node], choice: Choice) -> Node:
        """The same array of other parts."""
        made: tuple[Node, ...] = ()
        for definition, count in self.steps:
            made = (op_node(definition, (*made, *(next(parts) for _ in range(count))), choice),)
            if unpacks(definition):
                made[0].choice = None
        return made[0]


def is_packed(node: Node) -> bool:
    """Such a node is data, though it has a source: it belongs to no device, and is never stored."""
    return node.choice is None and node.source is not None


def packing_of(root: Node) -> tuple[Packing, Sequence[Node]] | None:
    """How a node is made and from which parts, if it is packed or a large view of what is."""
    steps: list[tuple[Definition, int]] = []
    parts: list[Node] = []
    node = root
    while (source := node.source) is not None:
        definition, inputs = source
        if is_packed(node):
            is_large = root.size == node.size or root.size * root.spec.dtype.itemsize > costs.SMALL
            return (Packing(((definition, len(inputs)), *steps)), [*inputs, *parts]) if is_large else None
        if definition.value.kind != "load" or definition.is_costly or any(x.word is None for x in inputs[1:]):
            break
        node, steps, parts = inputs[0], [(definition, len(inputs) - 1), *steps], [*inputs[1:], *parts]
    return None
