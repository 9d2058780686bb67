"""Reordering a constant before it is unpacked, so that a convolution's weights are both small and in order."""

from twinshade.core.graph import Node, Source, op_node
from twinshade.shared.definitions.forms import load
from twinshade.shared.definitions.op import Definition, Spec, define
from twinshade.shared.expressions import rewrite
from twinshade.shared.expressions.expr import Expr, Index
from twinshade.shared.ops import views
from twinshade.shared.ops.packing import unpacks


def reordered_first(node: Node, source: Source) -> Source:
    """If the node is a transposition of maps over narrower elements, the same maps over those elements transposed.

    A product reads a matrix well either way round, so only a move of the innermost axis past two others counts.
    """
    view, inputs = source
    if not view.origin or view.origin[0] is not views.transpose or view.value.kind != "load" or node.choice is None:
        return source
    innermost = [i for i in view.value.args if i.kind == "var"][-1:]
    if not innermost or innermost[0] in set([i for i in view.index if i.kind == "var"][-2:]):
        return source
    chain, x = [], inputs[0]
    while (step := x.source) is not None and (slot := _in_step(*step)) is not None:
        chain.append((*step, slot))
        x = step[1][slot]
    if x.spec.dtype.itemsize >= node.spec.dtype.itemsize or (x.source is not None and unpacks(x.source[0])):
        return source

    source = define(views.transpose, x.spec, *view.origin[2:]), (x,)
    for definition, others, slot in reversed(chain):

        def read(original: Expr, at: Index, slot: int = slot) -> Expr:
            return load(original.value, view.index if original.value.number == slot else at)

        value = rewrite.substitute(definition.value, dict(zip(definition.index, view.value.args, strict=True)), read)
        before = op_node(*source, node.choice)
        moved = Definition(definition.name, Spec(view.spec.shape, definition.spec.dtype), view.index, value)
        source = moved, (*others[:slot], before, *others[slot + 1 :])
    return source


def _in_step(definition: Definition, inputs: tuple[Node, ...]) -> int | None:
    """The slot of a map's one input of its own shape, if that is read only at the map's own index."""
    slots = [slot for slot, x in enumerate(inputs) if x.spec.shape == definition.spec.shape]
    if definition.is_costly or definition.trips or len(slots) != 1:
        return None
    reads = (x for x in definition.expressions if x.kind == "load" and x.value.number == slots[0])
    return slots[0] if all(x is load(x.value, definition.index) for x in reads) else None
