"""Storing float32 values in half the memory."""

from twinshade.shared.definitions.forms import Input, Map
from twinshade.shared.definitions.op import op
from twinshade.shared.dtypes import FLOAT16, FLOAT32
from twinshade.shared.expressions.expr import Expr
from twinshade.shared.expressions.simplify import select

_LARGEST = 65504.0


@op
def narrow(x: Input) -> Map:
    """Finite values stay finite, so that a mask of -1e9 does not become an infinity and then a NaN."""

    def element(*index: Expr) -> Expr:
        value = x[index]
        overflows = (abs(value) > _LARGEST) & (abs(value) <= 3.4028234663852886e38)
        return select(overflows, select(value < 0, -_LARGEST, _LARGEST), value)

    return Map(x.shape, FLOAT16, element)


@op
def widen(x: Input) -> Map:
    return Map(x.shape, FLOAT32, lambda *index: x[index])
