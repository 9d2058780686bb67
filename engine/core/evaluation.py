"""Computing pending nodes: hand their graph to a device, and keep what is worth keeping."""

from collections.abc import Sequence

import numpy as np

from twinshade.core.decisions import Survey, decide
from twinshade.core.graph import Node, op_node
from twinshade.core.keeping import is_packed
from twinshade.runtime.choice import current_choice
from twinshade.runtime.runtime import Buffer, Results, Runtime
from twinshade.shared.dtypes import HostArray
from twinshade.shared.errors import TraceError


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
    pending: dict[Runtime, list[Node]] = {}
    for node in nodes:
        if node.abstract:
            check_concrete(node)
        if node.source is not None and node.choice is not None:
            pending.setdefault(node.choice.runtime(), []).append(node)
    for runtime, targets in pending.items():
        while not _evaluate_on(runtime, targets, once):
            pass


def _evaluate_on(runtime: Runtime, targets: list[Node], once: bool) -> bool:
    """False if it must start again, since some of the graph has meanwhile been computed or overwritten."""
    survey = Survey(targets, runtime, once)
    if survey.foreign:
        foreign = survey.foreign
        del survey
        evaluate(foreign)
        return False
    if not any(survey.sources):
        return True
    decision = runtime.decisions.get(survey.key) or decide(survey, runtime)
    if decision is None:
        return False
    executable, nodes = runtime.prepare(decision.graph), survey.nodes
    arrays = [nodes[n] for n in decision.arrays]
    words = [word for n in decision.scalars for word in nodes[n].words or (nodes[n].word or 0,)]

    def commit(results: Results) -> None:
        for node in nodes:
            node.seen = True
        for number, buffer in zip(decision.results, results, strict=False):
            if buffer is not None:
                nodes[number].settle(runtime, buffer)
        for number in decision.expiring:
            nodes[number].gone = "an assignment"

    with runtime:
        leases = [buffer_on(runtime, node, not once).lease for node in arrays if not node.gone]
        if len(leases) < len(arrays):
            return False
        results = runtime.run(executable, leases, words, decision.lengths, commit if decision.expiring else None)
        if not decision.expiring:
            commit(results)
    return True
