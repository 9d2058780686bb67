"""Matrix products."""

from twinshade.shared import shapes
from twinshade.shared.expr import Expr, Index
from twinshade.shared.forms import Contraction, Input
from twinshade.shared.op import op


@op
def matmul(a: Input, b: Input) -> Contraction:
    batch = shapes.broadcast("matmul", a.shape[:-2], b.shape[:-2])

    def factors(index: Index, k: Index) -> tuple[Expr, Expr]:
        *outer, row, column = index
        return a.broadcast((*outer, row, *k)), b.broadcast((*outer, *k, column))

    return Contraction((*batch, a.shape[-2], b.shape[-1]), a.dtype, a.shape[-1:], factors)
