"""Handing a call's arrays to a replay: stored, in layouts that it can read, and its own where they are donated."""

from twinshade.core.arrays import Array
from twinshade.core.evaluation import evaluate
from twinshade.core.flattening import layout_on
from twinshade.core.graph import Node, op_node
from twinshade.core.overwriting import other_holders, owns_memory
from twinshade.runtime.choice import current_choice
from twinshade.runtime.runtime import Runtime
from twinshade.shared.definitions.op import Spec, define
from twinshade.shared.dtypes import HostArray
from twinshade.shared.ops import views
from twinshade.transforms.arguments import Arguments


def make_ready(call: Arguments, runtime: Runtime) -> None:
    """A donated plane that anything else can see is replaced by a copy, as is a loose one that is not flat."""
    planes = call.planes
    if any(type(x) is Node and (x.source or x.abstract) for x in planes):
        evaluate([x for x in planes if type(x) is Node])
    if not (call.donated or call.loose):
        return
    holders = other_holders(planes)
    copied = {n for n in call.loose if type(x := planes[n]) is Node and not layout_on(runtime, x).is_flat}
    for leaf, numbers in call.donated:
        for n in numbers if type(leaf) is Array else ():
            if type(x := planes[n]) is Node and x.word is None and (holders[n] > 1 or not owns_memory(x)):
                copied.add(n)
    for n in copied:
        planes[n] = _flat_copy(planes[n], runtime)  # type: ignore[arg-type]


def _flat_copy(node: Node, runtime: Runtime) -> Node | HostArray:
    if node.host is not None:
        return node.host
    whole, layout = node, layout_on(runtime, node)
    if not layout.is_flat:  # with any spare rows, so that one plan serves every length
        whole = Node(Spec((layout.size,), node.spec.dtype))
        whole.settle(runtime, node.buffers[runtime])
    copy = op_node(define(views.reshape, whole.spec, (whole.size,)), (whole,), current_choice())
    evaluate([copy])
    copy.spec = node.spec  # a vector's layout serves any shape
    return copy


def give_away(call: Arguments, name: str) -> None:
    """From here on, the caller's donated arrays raise when they are used."""
    for leaf, _ in call.donated:
        if type(leaf) is Array:
            tomb = Node(leaf._node.spec)
            tomb.abstract, tomb.gone, tomb.handles = True, name, 1
            leaf._node.handles -= 1
            leaf._node, leaf._imag = tomb, leaf._imag and tomb
