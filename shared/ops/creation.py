"""Ops whose elements follow from their indices, so that nothing is uploaded."""

from twinshade.shared.definitions.forms import Input, Map
from twinshade.shared.definitions.op import op, planewise_op
from twinshade.shared.dtypes import BOOL, INT32
from twinshade.shared.expressions.expr import Expr
from twinshade.shared.expressions.simplify import select


@op
def count(size: int) -> Map:
    return Map((size,), INT32, lambda i: i)


@op
def length(size: int) -> Map:
    return Map((), INT32, lambda: size)


@op
def eye(rows: int, columns: int, k: int) -> Map:
    return Map((rows, columns), BOOL, lambda row, column: column - row == k)


@planewise_op
def triangle(x: Input, k: int, upper: bool) -> Map:
    def element(*index: Expr) -> Expr:
        diagonal = index[-1] - index[-2]
        return select(diagonal >= k if upper else diagonal <= k, x[index], 0)

    return Map(x.shape, x.dtype, element)
