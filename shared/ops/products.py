"""Sums of products of two arrays. One definition serves them all, and its gradients are of the same kind."""

from typing import TypeAlias

from twinshade.shared.definitions.forms import Contraction, Input, Map
from twinshade.shared.definitions.op import Op, planewise_op
from twinshade.shared.expressions.expr import Expr, Index
from twinshade.shared.expressions.simplify import select
from twinshade.shared.shapes import Shape

Labels: TypeAlias = tuple[int, ...]  # a name for each axis, as in einsum


def _contract(a: Input, b: Input, left: Labels, right: Labels, result: Labels, shape: Shape) -> Contraction:
    """Labels that the result lacks are summed over. An axis of size 1 broadcasts. No operand repeats a label."""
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


@planewise_op
def take_diagonals(x: Input, labels: Labels, result: Labels) -> Map:
    """The elements at which axes of the same label have the same index, with an axis for each of `result`."""

    def element(*index: Expr) -> Expr:
        return x[[index[result.index(label)] for label in labels]]

    return Map([x.shape[labels.index(label)] for label in result], x.dtype, element)


@planewise_op
def put_diagonals(x: Input, labels: Labels, result: Labels) -> Map:
    """Zeros, with `x` where `take_diagonals` would find it."""

    def element(*index: Expr) -> Expr:
        value = x[[index[result.index(label)] for label in labels]]
        for i, label in zip(index, result, strict=True):
            value = select(i == index[result.index(label)], value, False)
        return value

    return Map([x.shape[labels.index(label)] for label in result], x.dtype, element)
