"""Sums of products of two arrays. One definition serves them all, and its gradients are of the same kind."""

from typing import TypeAlias

from twinshade.shared.expr import Expr, Index
from twinshade.shared.forms import Contraction, Input
from twinshade.shared.op import Op
from twinshade.shared.shapes import Shape

Labels: TypeAlias = tuple[int, ...]  # a name for each axis, as in einsum, all different


def _contract(a: Input, b: Input, left: Labels, right: Labels, result: Labels, shape: Shape) -> Contraction:
    """Labels that the result lacks are summed over. An axis of size 1 broadcasts."""
    summed: dict[int, int] = {}
    for label, n in zip(left + right, a.shape + b.shape, strict=True):
        if label not in result and n != 1:
            summed[label] = n

    def factors(index: Index, k: Index) -> list[Expr]:
        at = dict(zip((*result, *summed), (*index, *k), strict=True))
        return [
            x[[0 if n == 1 else at[label] for label, n in zip(labels, x.shape, strict=True)]]
            for x, labels in ((a, left), (b, right))
        ]

    return Contraction(shape, a.dtype, tuple(summed.values()), factors)


matmul = Op(_contract, "matmul")
einsum = Op(_contract, "einsum")
