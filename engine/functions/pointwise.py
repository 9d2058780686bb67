"""What every element-wise function is made of: an op, the dtypes it takes, its gradients and its complex form."""

from collections.abc import Callable

from twinshade.core.arrays import Array, ArrayLike
from twinshade.core.gradients import Rule, gradient, no_gradient
from twinshade.core.ops import apply
from twinshade.functions.promotion import promote
from twinshade.shared.errors import DTypeError
from twinshade.shared.expressions.expr import Value
from twinshade.shared.ops.elementwise import pointwise

Function = Callable[..., Array]

ANY, NUMBERS, FLOATS, INTEGERS, BITS = "biuf", "iuf", "f", "iu", "biu"


def elementwise(
    name: str,
    element: Callable[..., Value],
    *rules: Rule,
    takes: str = FLOATS,
    on_bool: Function | None = None,
    on_complex: Function | None = None,
    linear: bool = False,
) -> Function:
    """A function that promotes its operands, broadcasts them, and applies `element`.

    `rules` are the gradients of the operands in turn; with none, the result is piecewise constant.
    `takes` holds NumPy's letters for the kinds of dtype that `element` is for, and where that is
    floats alone, integers and bools are converted. A `linear` function takes complex arrays by itself.
    """
    op = pointwise(name, element, planewise=linear)
    gradient(op, None)((lambda position, *rest: rules[position](*rest)) if rules else no_gradient)
    inexact, direct = takes == FLOATS, takes + "c" * linear
    others = {"b": on_bool, "c": on_complex}

    def function(*operands: ArrayLike) -> Array:
        arrays = promote(name, *operands, inexact=inexact)
        dtype = arrays[0].dtype
        if dtype.kind in direct:
            return apply(op, *arrays)
        other = others.get(dtype.kind)
        if other is None:
            advice = {"b": "use the logical functions, or astype", "c": "take ts.real, ts.imag or ts.abs first"}
            raise DTypeError(f"{name}: {dtype} is not supported; {advice.get(dtype.kind, 'convert it to integers')}")
        return other(*arrays)

    return function
