"""Gradients of complex functions from their derivatives.

The real steps of such a function have corners and unused branches that the function itself lacks.
"""

from collections.abc import Callable
from functools import wraps

from twinshade import functions as xp  # for the families that build on this one
from twinshade.core import context
from twinshade.core.arrays import Array
from twinshade.core.gradients import gradient, no_gradient
from twinshade.core.ops import apply
from twinshade.functions.complexes import complex, conj
from twinshade.shared.ops.elementwise import pointwise

Function = Callable[..., Array]


def _stacked(z: Array) -> Array:
    return xp.stack([z.real, z.imag])


def _unstacked(planes: Array) -> Array:
    return complex(planes[0], planes[1])


def holomorphic(*slopes: Function) -> Callable[[Function], Function]:
    """Differentiate a function of complex arrays by `slope(result, *arguments)`, one for each argument."""

    def rule(position: int, g: Array, y: Array, result: Array, *arguments: Array) -> Array:
        slope = slopes[position - 1](*map(_unstacked, (y, *arguments)))
        return _stacked(_unstacked(g) * conj(slope))

    def decorate(function: Function) -> Function:
        tie = pointwise(function.__name__, lambda result, *arguments: result)
        gradient(tie, 0)(no_gradient)
        gradient(tie, None)(rule)

        @wraps(function)
        def tied(*arguments: Array) -> Array:
            result = function(*arguments)
            if not context.current().tapes:
                return result
            return _unstacked(apply(tie, *map(_stacked, xp.broadcast_arrays(result, *arguments))))

        return tied

    return decorate
