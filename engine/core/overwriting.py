"""Which arrays nothing else can see, so that a run may overwrite them.

Python's own counts of references decide. They include every holder, be it a handle, a pending op, a tape, a trace or
another thread, so a holder that we do not know of can only cost a copy.
"""

import sys
from collections.abc import Container, Mapping, Sequence
from typing import Any

from twinshade.compiler.patches import LARGE, is_partial
from twinshade.core.graph import Node, Source
from twinshade.runtime.runtime import Runtime


def _counts(holder: Any) -> list[int]:
    return list(map(sys.getrefcount, holder))


(_ALONE,) = _counts([object()])  # the count of what only the given holder holds


def other_holders(nodes: Sequence[Any]) -> list[int]:
    """How many references each item has besides the one in `nodes`."""
    return [count - _ALONE for count in _counts(nodes)]


def owns_memory(node: Node) -> bool:
    """Whether nothing else has its memory, as an equal constant, a replay or an unfinished run may."""
    if any(other_holders(node.buffers.values())):  # type: ignore[arg-type]
        return False
    return all(count == 1 for count in other_holders([buffer.lease for buffer in node.buffers.values()]))


def find_expiring(
    sources: Mapping[Node, Source | None], outputs: Container[Node], runtime: Runtime
) -> tuple[list[Node], list[Node]]:
    """The targets of updates that nothing will reach once the outputs are stored, and what else must then be stored.

    Small pending results that others hold, such as a row just read, are stored so as to let go of the target.
    """
    targets = _targets(sources)
    if not targets:
        return [], []
    others = other_holders(sources)  # type: ignore[arg-type]
    unexplained = dict(zip(sources, others, strict=True))
    for x in [x for source in sources.values() if source for x in source[1]]:
        unexplained[x] -= 1
    expiring, stored = [], []
    nodes = list(sources)
    for target in (nodes[number] for number in targets):
        if (
            unexplained[target] > 0
            or not owns_memory(target)
            or (target.host is None and runtime not in target.buffers)
        ):
            continue
        reaches = {target}
        kept: list[Node] = []
        for node, source in sources.items():
            if source is not None and node not in outputs and not reaches.isdisjoint(source[1]):
                (kept.append if unexplained[node] > 0 else reaches.add)(node)
        if all(4 * node.size <= target.size or _is_update(sources[node]) for node in kept):
            expiring.append(target)
            stored += kept
    return expiring, stored


def _is_update(source: Source | None) -> bool:
    return source is not None and is_partial(source[0])


def _targets(sources: Mapping[Node, Source | None]) -> list[int]:
    """The numbers of the large stored arrays that are updated in part. Nodes would add to the counts."""
    found = {x[1][x[0].region.slot] for x in sources.values() if x and x[0].region and _is_update(x)}
    if not found:
        return []
    return [
        n for n, (node, source) in enumerate(sources.items()) if node in found and not source and node.size >= LARGE
    ]
