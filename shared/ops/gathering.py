"""Reading and writing at indices that are data.

All of it happens along one axis, with the indices broadcast over the others.
"""

from functools import partial

from twinshade.shared import shapes
from twinshade.shared.definitions.forms import Input, Map, Scatter
from twinshade.shared.definitions.op import op, planewise_op
from twinshade.shared.dtypes import INT32
from twinshade.shared.expressions.expr import Expr, Index
from twinshade.shared.expressions.loops import loop
from twinshade.shared.expressions.scalar import clamp, maximum, minimum
from twinshade.shared.expressions.simplify import cast, select
from twinshade.shared.ops.scans import combine, identity
from twinshade.shared.ops.views import along

NOWHERE = -1


@op
def locate(outer: Input, given: Input, n: int, outside: str) -> Map:
    """The row-major number of an index on an axis of `n`, after axes that gave the number `outer`.

    A negative index counts from the end. One that is still `outside` is "clamp"ed, or "drop"ped to NOWHERE.
    """

    def element(*index: Expr) -> Expr:
        above, i = outer.broadcast(index), given.broadcast(index)
        if i.dtype is not INT32:  # stop it just outside the axis, since the cast could wrap it back in
            i = cast(minimum(i, n) if i.dtype.kind == "u" else clamp(i, -n - 1, n), INT32)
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
def scatter(x: Input, updates: Input, places: Input, axis: int, mode: str) -> Scatter:
    form = partial(Scatter, x.shape, x.dtype, axis, places.shape[axis], lambda *index: places.broadcast(index))

    def last_update(number: Expr, index: Index) -> Expr:
        return select(number == NOWHERE, x[index], updates[along(index, axis, number)])

    if mode == "set":
        return form(lambda *index: index[axis], NOWHERE, maximum, last_update)
    merge = partial(combine, mode)
    start = -0.0 if mode == "add" and x.dtype.kind == "f" else identity(mode, x.dtype)  # it keeps any zero's sign
    return form(lambda *index: updates[index], start, merge, lambda merged, index: merge(x[index], merged))
