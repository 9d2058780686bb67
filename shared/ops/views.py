"""Ops that only move elements. They cost nothing once fused into whatever reads them."""

from twinshade.shared import indices
from twinshade.shared.expr import Expr
from twinshade.shared.forms import Input, Map
from twinshade.shared.op import planewise_op
from twinshade.shared.shapes import Shape


@planewise_op
def reshape(x: Input, shape: Shape) -> Map:
    return Map(shape, x.dtype, lambda *index: x.flat(indices.ravel(index, shape)))


@planewise_op
def transpose(x: Input, axes: Shape) -> Map:
    def element(*index: Expr) -> Expr:
        return x[[index[axes.index(axis)] for axis in range(x.ndim)]]

    return Map([x.shape[axis] for axis in axes], x.dtype, element)


@planewise_op
def broadcast_to(x: Input, shape: Shape) -> Map:
    return Map(shape, x.dtype, lambda *index: x.broadcast(index))


@planewise_op
def strided_slice(x: Input, starts: Shape, steps: Shape, shape: Shape) -> Map:
    def element(*index: Expr) -> Expr:
        return x[[start + step * i for start, step, i in zip(starts, steps, index, strict=True)]]

    return Map(shape, x.dtype, element)
