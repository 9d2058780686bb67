"""`precision="float16"`: a traced graph, rewritten so that what it stores is float16.

Only weights and the values between kernels are rounded. Within a kernel all stays float32, so sums, squares
and a norm's epsilon are safe. So are small arrays, such as biases, which would save nothing.

`"float16-compute"` also marks each contraction as rough, and leaves it to a schedule to make use of that.
"""

from dataclasses import replace
from functools import lru_cache
from typing import Any

from twinshade import backends
from twinshade.compiler import groups_of
from twinshade.compiler.fuse import Group
from twinshade.compiler.values import values_of
from twinshade.core import trees
from twinshade.core.arrays import Array
from twinshade.core.flattening import flatten, layout_on
from twinshade.core.graph import Node, Sources, op_node, walk
from twinshade.core.ops import apply
from twinshade.shared.definitions.op import Definition
from twinshade.shared.dtypes import FLOAT32
from twinshade.shared.ops import precision
from twinshade.transforms.constants import find_constants

_LEAST = 1024  # elements


def in_precision(name: str | None, results: Any, arguments: Any) -> Any:
    """The same `results` of the same `arguments`, both of which keep their dtypes."""
    if name not in ("float16", "float16-compute"):
        return results
    outputs, inputs = _nodes(results), set(_nodes(arguments))
    sources = walk(outputs, (inputs | set(find_constants(outputs))).__contains__)
    stored = _stored(sources, outputs) - inputs - set(outputs)
    new: dict[Node, Node] = {}
    for node, source in sources.items():
        new[node] = node
        if source is not None and node.choice is not None:
            definition = _roughened(source[0]) if name == "float16-compute" else source[0]
            new[node] = op_node(definition, tuple(new[x] for x in source[1]), node.choice, node.spec)
        if node in stored and node.spec.dtype is FLOAT32 and node.size >= _LEAST:
            new[node] = apply(precision.widen, apply(precision.narrow, Array(new[node])))._node
    return trees.map_leaves(lambda x: Array(*map(new.__getitem__, x._planes)) if type(x) is Array else x, results)


@lru_cache(maxsize=1024)
def _roughened(whole: Definition) -> Definition:
    if whole.fold is None or not whole.factors or whole.factors[0].dtype is not FLOAT32:
        return whole
    return replace(whole, fold=replace(whole.fold, is_rough=True))


def _nodes(tree: Any) -> list[Node]:
    return [node for x in trees.flatten(tree)[0] if type(x) is Array for node in x._planes]


def _stored(sources: Sources, outputs: list[Node]) -> set[Node]:
    """The leaves, and the results of kernels. One target decides, so that every backend rounds at the same places."""
    graph = flatten(sources, lambda node: layout_on(None, node), [x for x in outputs if sources[x]])[0]
    values, target = values_of(graph), backends.get("webgpu").portable_target()
    nodes = dict(zip(values, sources, strict=True))
    groups = groups_of(values, [values[number] for number in graph.outputs], (), target)
    roots = {nodes[group.root] for group in groups if isinstance(group, Group) and group.root in nodes}
    return {node for node, source in sources.items() if source is None or (node.abstract and node in roots)}
