"""Which arrays nothing else can see, so that a run may overwrite them.

Python's own counts of references decide. They include every holder, be it a handle, a pending op, a tape, a trace or
another thread, so a holder that we do not know of can only cost a copy.
"""

import sys
from collections.abc import Container, Mapping, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

from twinshade.compiler.patches import LARGE, is_partial
from twinshade.core.graph import Node, Source, Sources
from twinshade.runtime.runtime import Runtime

(_ALONE,) = map(sys.getrefcount, [object()])  # the count of what has one holder
_LEASE = attrgetter("lease")


def other_holders(nodes: Sequence[Any]) -> list[int]:
    """How many references each item has besides the one in `nodes`."""
    return [count - _ALONE for count in map(sys.getrefcount, nodes)]


def owns_memory(node: Node) -> bool:
    """Whether nothing else has its memory, as an equal constant, a replay or an unfinished run may."""
    buffers = node.buffers.values()
    return {_ALONE}.issuperset(map(sys.getrefcount, chain(buffers, map(_LEASE, buffers))))


def is_free(node: Node, runtime: Runtime) -> bool:
    """Whether it is a large array that this device could patch, if nothing else held the node."""
    return node.size >= LARGE and (node.host is not None or runtime in node.buffers) and owns_memory(node)


def find_expiring(
    sources: Sources, outputs: Container[Node], free: Container[Node], holders: Mapping[Node, int]
) -> tuple[list[Node], list[Node]]:
    """The `free` targets of updates that nothing will reach once the outputs are stored, and what else must then be.

    Small pending results that others hold, such as a row just read, are stored so as to let go of the target.
    """
    targets = {x[1][x[0].region.slot] for x in sources.values() if x and x[0].region and _is_update(x)}
    unexplained = dict(holders)
    for x in [x for source in sources.values() if source for x in source[1]]:
        unexplained[x] -= 1
    expiring, stored = [], []
    for target in [node for node in sources if node in targets and node in free and unexplained[node] <= 0]:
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
