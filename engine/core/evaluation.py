"""Computing pending nodes: hand their graph to a device, and keep what is worth keeping."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from twinshade.compiler import Graph, Leaf
from twinshade.core import families
from twinshade.core.graph import Node, Source, op_node, walk
from twinshade.core.keeping import Keeping, is_packed
from twinshade.core.overwriting import find_expiring
from twinshade.runtime.choice import current_choice
from twinshade.runtime.runtime import Buffer, Results, Runtime
from twinshade.shared.contract.layout import Layout
from twinshade.shared.dtypes import HostArray
from twinshade.shared.errors import TraceError

SMALL = 2**20  # elements; a larger array may be a broadcast that fusion would never store

Sources = Mapping[Node, Source | None]


def check_concrete(node: Node) -> None:
    if node.abstract:
        node.check_kept()
        made_by = f"the result of {node.source[0].name}" if node.source else "an argument"
        raise TraceError(
            f"{made_by}, of shape {node.spec.shape}, has no value while its function is being traced, so it "
            "cannot be read, branched on, given to NumPy or used as a size. Write ts functions for NumPy's, & and | "
            "for `and` and `or`, ts.where or ts.cond for `if` and for x[mask], x[i + ts.arange(n)] for x[i : i + n], "
            "and ts.asarray(table)[i] to index a NumPy array. To use it after the function, return it"
        )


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


def buffer_on(runtime: Runtime, node: Node, keep: bool = True) -> Buffer:
    """The node's elements on a device, copied there if need be."""
    buffer = node.buffers.get(runtime)
    if buffer is None:
        buffer = runtime.upload(read(node) if node.host is None else node.host)
        if keep:
            buffer = node.buffers.setdefault(runtime, buffer)
    elif buffer.lease.debt is not None:
        runtime.complete(buffer.lease)
    return buffer


def read(node: Node) -> HostArray:
    """The node's value, in memory that the caller owns."""
    check_concrete(node)
    if node.host is not None:
        return node.host.copy()
    if node.source is not None and is_packed(node):
        node = op_node(*node.source, current_choice())  # another with its value, which may be stored
    evaluate([node])
    copies = list(node.buffers.items())
    runtime, buffer = next((copy for copy in copies if not copy[0].device.lost), copies[0])
    return np.reshape(runtime.download(buffer, node.spec.dtype, node.size), node.spec.shape)


def evaluate(nodes: Sequence[Node], once: bool = False) -> None:
    """Store each node on the device chosen for it. Work done only `once` keeps no upload and no spare."""
    pending: dict[Runtime, dict[Node, None]] = {}
    for node in nodes:
        check_concrete(node)
        if node.source is not None and node.choice is not None:
            pending.setdefault(node.choice.runtime(), {})[node] = None
    for runtime, targets in pending.items():
        while not _evaluate_on(runtime, list(targets), once):
            pass


def _evaluate_on(runtime: Runtime, targets: list[Node], once: bool) -> bool:
    """False if it must start again, since another thread has meanwhile overwritten what it was to read."""
    choice = targets[0].choice

    def is_foreign(node: Node) -> bool:
        return node.choice is not choice and node.choice is not None and node.choice.runtime() is not runtime

    sources = walk(targets, is_foreign)
    if foreign := [node for node, source in sources.items() if source is None and node.source is not None]:
        evaluate(foreign)
        del foreign
        sources = walk(targets)
    # A loop gives all of its results at once, so those that anything still wants are kept.
    if siblings := [x for node in sources if node.siblings and sources[node] for ref in node.siblings if (x := ref())]:
        targets = [*targets, *siblings]
        sources = walk(targets)
    outputs = dict.fromkeys(node for node in targets if sources[node] is not None)
    if not outputs:
        return True
    spares: list[Node] = []
    expiring: list[Node] = []
    if not once:
        has_updates = any(source[0].region for source in sources.values() if source)
        if has_updates:
            outputs.update(dict.fromkeys(_assigned(sources)))
        if has_updates and not siblings:
            expiring, held = find_expiring(sources, outputs, runtime)
            outputs.update(dict.fromkeys(held))
        outputs.update(dict.fromkeys(_needed_again(sources)))
        spares = [node for node, source in sources.items() if source and node.handles and node not in outputs]
        spares = [node for node in spares if not is_packed(node)]
    graph, arrays, scalars = flatten(sources, lambda node: layout_on(runtime, node), outputs, spares)
    if once or expiring:
        graph = graph._replace(once=once, donated=tuple(map(list(sources).index, expiring)))
    executable, lengths = families.prepare(graph, runtime)

    def commit(results: Results) -> None:
        for node in sources:
            node.seen = True
        for node, buffer in zip((*outputs, *spares), results, strict=False):
            if buffer is not None:
                node.settle(runtime, buffer)
        for node in expiring:
            node.gone = "an assignment"

    with runtime:
        if any(node.gone for node in arrays):
            return False
        leases = [buffer_on(runtime, node, keep=not once).lease for node in arrays]
        words = [node.word or 0 for node in scalars]
        results = runtime.run(executable, leases, words, lengths, commit if expiring else None)
        if not expiring:
            commit(results)
    return True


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
