"""Making the nodes of a loop, whose body the compiler plans once."""

import weakref
from collections.abc import Callable
from functools import lru_cache

from twinshade.compiler import Carried, Loop
from twinshade.core import context
from twinshade.core.arrays import Array, scalar
from twinshade.core.flattening import flatten, layout_on
from twinshade.core.graph import Node, Source, op_node, placeholder, walk
from twinshade.core.keeping import Keeping
from twinshade.core.ops import bound_chain
from twinshade.runtime.choice import current_choice
from twinshade.shared.definitions.op import Spec, index_of
from twinshade.shared.dtypes import INT32
from twinshade.shared.expressions.expr import const
from twinshade.shared.formulas import Formula
from twinshade.shared.sizes import capacities, formula_of, is_size
from twinshade.transforms.backward import alias
from twinshade.transforms.calls import Arrays


def loop(
    trip: Callable[..., Arrays], starts: Arrays, count: int | Array, is_conditional: bool, is_branch: bool
) -> list[Array]:
    """The last of `state = trip(number, *state)`. A branch may well not run, so none of its work is done beforehand."""
    counter, carried = placeholder(Spec((), INT32), is_uniform=True), [placeholder(x._node.spec) for x in starts]
    is_traced = context.current().tracing

    def may_precede(node: Node) -> bool:
        return not is_branch or node.serial < counter.serial or (is_traced and not node.abstract)

    with context.changed(tracing=True):
        ends = [x._node for x in trip(*map(Array, (counter, *carried)))]
    live = [n for n, x in enumerate(starts) if x.size]
    own = [counter, *(carried[n] for n in live)]
    sources, outputs = _body(own, [ends[n] for n in live], may_precede)

    # The scalar is a node of this call alone, by which the compiler tells its results from those of an equal loop.
    last = [scalar(count if type(count) is int else 0, INT32, "loop")._node]
    last += [alias(count)._node if count._node in sources else count._node] if isinstance(count, Array) else []
    others = [*(node for node, source in sources.items() if source is None and node not in own), *last]
    graph = flatten(dict.fromkeys([*own, *others]) | sources, lambda node: layout_on(None, node), outputs)[0]
    body = graph._replace(donated=tuple(range(1, len(own))), is_body=True)
    whole = Loop(body, formula_of(count) if is_size(count) else None, is_conditional)

    inputs, results = (*(starts[n]._node for n in live), *others), list(starts)
    for number, n in enumerate(live):
        shape, dtype = spec = starts[n]._node.spec
        limits = tuple(formula_of(size) if is_size(size) else None for size in shape)
        definition = _carried(whole, number, Spec(capacities(shape), dtype), limits)
        results[n] = Array(op_node(definition, inputs, current_choice(), spec if context.current().sizes else None))
    siblings = [weakref.ref(results[n]._node) for n in live]
    for n in live:
        results[n]._node.siblings = siblings
    if live:
        bound_chain(results[live[0]]._node, inputs)
    return results


def _body(
    own: list[Node], ends: list[Node], may_precede: Callable[[Node], bool]
) -> tuple[dict[Node, Source | None], list[Node]]:
    """The nodes of one trip, and its outputs. What is the same in every trip is a leaf, if it is worth storing."""
    changing = set(own)
    for node, source in walk(ends, lambda node: node.serial < own[0].serial).items():
        if source is not None and not changing.isdisjoint(source[1]):
            changing.add(node)
    outputs: list[Node] = []
    for start, end in zip(own[1:], ends, strict=True):  # each gets a buffer to itself
        is_own = end is start or (end in changing and end.source is not None and end not in outputs)
        outputs.append(end if is_own else alias(Array(end))._node)
    changing.update(outputs)
    keeping = Keeping()

    def is_leaf(node: Node) -> bool:
        source = node.source
        return source is None or (
            node not in changing and may_precede(node) and keeping.is_worth_precomputing(node, source)
        )

    return walk(outputs, is_leaf), outputs


@lru_cache(maxsize=1024)
def _carried(whole: Loop, number: int, spec: Spec, limits: tuple[Formula | None, ...]) -> Carried:
    """Equal loops get the same definition, and so the same plan."""
    return Carried("loop", spec, index_of(spec.shape, limits), const(0), loop=whole, number=number)
