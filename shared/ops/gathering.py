"""Reading and writing at indices that are data.

All of it happens along one axis, with the indices broadcast over the others. A kernel can only choose
what it reads, so in a scatter each element of the result looks for the updates that are meant for it.
"""

from twinshade.shared import shapes
from twinshade.shared.definitions.forms import Input, Map
from twinshade.shared.definitions.op import op, planewise_op
from twinshade.shared.dtypes import INT32, UINT32
from twinshade.shared.expressions.expr import Expr
from twinshade.shared.expressions.loops import loop
from twinshade.shared.expressions.scalar import clamp, minimum
from twinshade.shared.expressions.simplify import cast, select
from twinshade.shared.ops.scans import combine
from twinshade.shared.ops.views import along

NOWHERE = -1


@op
def locate(outer: Input, given: Input, n: int, outside: str) -> Map:
    """The row-major number of an index on an axis of `n`, after axes that gave the number `outer`.

    A negative index counts from the end. One that is still `outside` is "clamp"ed, or "drop"ped to NOWHERE.
    """

    def element(*index: Expr) -> Expr:
        above, i = outer.broadcast(index), given.broadcast(index)
        i = cast(minimum(i, n) if i.dtype is UINT32 else i, INT32)
        i = select(i < 0, i + n, i)
        if outside == "clamp":
            return above * n + clamp(i, 0, n - 1)
        return select((above >= 0) & (i >= 0) & (i < n), above * n + i, NOWHERE)

    return Map(shapes.broadcast("index", outer.shape, given.shape), INT32, element)


@planewise_op
def gather(x: Input, places: Input, axis: int) -> Map:
    shape = shapes.broadcast("gather", along(x.shape, axis, 1), places.shape)
    return Map(shape, x.dtype, lambda *index: x.broadcast(along(index, axis, places.broadcast(index))))


@planewise_op
def scatter_few(x: Input, updates: Input, places: Input, axis: int, mode: str) -> Map:
    """Each element looks through all the updates, in order."""

    def element(*index: Expr) -> Expr:
        def step(k: Expr, value: Expr) -> Expr:
            source = along(index, axis, k)
            return select(places.broadcast(source) == index[axis], combine(mode, value, updates[source]), value)

        return loop(places.shape[axis], x[index], step)

    return Map(x.shape, x.dtype, element)


@planewise_op
def scatter(x: Input, updates: Input, places: Input, axis: int, mode: str, merged: Input, sources: Input) -> Map:
    """Each element takes what `sources` points to in `merged`, which holds all its updates combined.

    Both were made from `updates` and `places`, which are here only for the gradient.
    """

    def element(*index: Expr) -> Expr:
        source = sources.broadcast(index)
        return select(source == NOWHERE, x[index], combine(mode, x[index], merged[along(index, axis, source)]))

    return Map(x.shape, x.dtype, element)
