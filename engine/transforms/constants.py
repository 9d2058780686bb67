"""The parts of a traced graph that do not depend on its arguments, such as repacked weights.

They are computed once, and shared among all traces that would compute the same from the same data.
"""

import weakref
from collections.abc import Hashable, Sequence

from twinshade.core.evaluation import evaluate
from twinshade.core.graph import Node, walk
from twinshade.core.keeping import Keeping
from twinshade.runtime.runtime import Runtime
from twinshade.transforms.reordering import reordered_first

_SMALL = 2**16  # elements; a batch of no more leaves too little in the pool to be worth freeing
_computed: weakref.WeakValueDictionary[Hashable, Node] = weakref.WeakValueDictionary()


def find_constants(outputs: Sequence[Node]) -> list[Node]:
    sources = walk(outputs, lambda node: not node.abstract)
    stack = [x for source in sources.values() if source for x in source[1] if not x.abstract][::-1]
    found: dict[Node, bool] = {}
    keeping = Keeping()
    while stack:
        node = stack.pop()
        source = node.source
        if source is not None and node not in found:
            if keeping.is_narrow(node) and (better := reordered_first(node, source)) is not source:
                node.source = source = better
            found[node] = keeping.is_worth_precomputing(node, source)
            if not found[node]:
                stack.extend(source[1])
    return [node for node, worth in found.items() if worth]


def is_likely_flat(node: Node) -> bool:
    """Other layouts are for rows that do not fill whole quads."""
    sizes = [n for n in node.spec.shape if n > 1]
    return len(sizes) < 2 or sizes[-1] % 4 == 0


def _recipe(node: Node, runtime: Runtime) -> Hashable:
    """What a constant is made from, and how."""
    sources = walk([node])
    numbers = {x: number for number, x in enumerate(sources)}
    steps = tuple(
        (source[0], *(numbers[i] for i in source[1])) if source else x.serial if x.word is None else (x.spec, x.word)
        for x, source in sources.items()
    )
    return runtime, steps


def compute_constants(constants: Sequence[Node], runtime: Runtime) -> list[Node]:
    """Give each constant its value. Returns the nodes to hold on to for as long as others should share it."""
    recipes = {node: _recipe(node, runtime) for node in constants if node.source is not None}
    originals = {node: _computed.setdefault(recipe, node) for node, recipe in recipes.items()}
    missing = [node for node in dict.fromkeys(originals.values()) if node.source is not None]
    # In batches, so that the weights as given and as repacked are never all on the device together.
    room = max(sum(node.size for node in missing) // 4, 2**20)
    while missing:
        batch = [missing.pop()]
        size = batch[0].size
        while missing and (size := size + missing[-1].size) <= room:
            batch.append(missing.pop())
        evaluate(batch, once=True)
        if size > _SMALL:
            runtime.empty_pool()
    for node, original in originals.items():
        for owner, buffer in list(original.buffers.items()):
            node.settle(owner, buffer)
    return list(originals.values())
