"""Ops that apply a function of `scalar` or `maths` to broadcast elements."""

from collections.abc import Callable

from twinshade.shared import dtypes, shapes
from twinshade.shared.definitions.forms import Input, Map, Uniform
from twinshade.shared.definitions.op import Op, index_of, op
from twinshade.shared.dtypes import DType
from twinshade.shared.expressions import maths, scalar
from twinshade.shared.expressions.expr import Expr, Value, wrap
from twinshade.shared.expressions.simplify import bitcast, join


def pointwise(name: str, function: Callable[..., Value], planewise: bool = False) -> Op:
    """The op of a function of elements. Its result has the last input's dtype, unless the function's differs."""

    def build(*inputs: Input) -> Map:
        shape = shapes.broadcast(name, *(x.shape for x in inputs))

        def element(*index: Expr) -> Expr:
            return wrap(function(*(x.broadcast(index) for x in inputs)))

        computed, stored = element(*index_of(shape)).dtype, inputs[-1].dtype
        return Map(shape, stored if computed is dtypes.register(stored) else computed, element)

    return Op(build, name, planewise)


@op
def astype(x: Input, dtype: DType) -> Map:
    return Map(x.shape, dtype, lambda *index: x[index])


@op
def reinterpret(x: Input, dtype: DType) -> Map:
    return Map(x.shape, dtype, lambda *index: bitcast(x[index], dtype))


@op
def whole_power(x: Input, exponent: int) -> Map:
    def element(*index: Expr) -> Expr:
        if x.dtype is not dtypes.FLOAT64:
            return x[index] ** exponent
        return scalar.whole_power(1 / x[index] if exponent < 0 else x[index], wrap(abs(exponent)))

    return Map(x.shape, x.dtype, element)


@op
def half_power(x: Input, halves: int) -> Map:
    return Map(x.shape, x.dtype, lambda *index: maths.half_power(x[index], halves))


@op
def from_words(low: Uniform, high: Uniform, dtype: DType) -> Map:
    return Map((), dtype, lambda: join(low, high, dtype))
