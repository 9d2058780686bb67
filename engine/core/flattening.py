"""Nodes as the compiler's graph, which is plain data."""

from collections.abc import Callable, Iterable
from typing import Any

from twinshade.compiler import Graph, Leaf
from twinshade.core.graph import Node, Sources
from twinshade.runtime.runtime import Runtime
from twinshade.shared.contract.layout import Layout


def flatten(
    sources: Sources,
    layout_of: Callable[[Node], Layout],
    outputs: Iterable[Node],
    spares: Iterable[Node] = (),
) -> tuple[Graph, list[Node], list[Node]]:
    """Walked nodes as the compiler's graph, with the arrays and the scalars that its plan will take."""
    numbers = {node: number for number, node in enumerate(sources)}
    steps: list[Any] = []
    arrays, scalars = [], []
    for node, source in sources.items():
        if source is not None:
            steps.append((source[0], tuple([numbers[x] for x in source[1]])))
        elif node.word is not None or not node.size:  # no op ever reads an empty array
            scalars.append(node)
            steps.append((Leaf(node.room, None), ()))
        else:
            arrays.append(node)
            steps.append((Leaf(node.room, layout_of(node)), ()))
    graph = Graph(tuple(steps), tuple(numbers[x] for x in outputs), tuple(numbers[x] for x in spares))
    return graph, arrays, scalars


def layout_on(runtime: Runtime | None, node: Node) -> Layout:
    """The layout that `node` has on a device, or will have once it is copied there."""
    buffer = node.buffers.get(runtime)  # type: ignore[arg-type]
    return Layout.flat(node.size) if buffer is None else buffer.layout
