"""64-bit arithmetic for shaders, written once in integer expressions.

A shader holds a wide number as a *pair* of words, or *natively* where the device has the types. Each primitive that
the language lacks becomes a call of a *routine*, which is written into the program once, as a named function.
"""

from collections.abc import Callable

from twinshade.shared.dtypes import FLOAT64, is_wide
from twinshade.shared.expressions.expr import Expr

from . import casts, elementary, floats, integers, native
from .routines import Routine, traced

__all__ = ["Routine", "routine_for"]


# Without AVX-512, llvmpipe does these for float64 as if it were float32: ties go down, and nothing past 2²⁴ changes.
_WRONG_IN_SOFTWARE = ("round", "trunc")


def routine_for(x: Expr, is_native: bool, is_hardware: bool) -> Routine | None:
    """The one that computes `x` from its operands, unless the language can."""
    function: Callable[..., Expr] | None = x.value if x.kind == "call" else None
    if x.kind == "cast" and (is_wide(x.dtype) or is_wide(x.args[0].dtype)):
        return None if is_native else traced(casts.to, (x.args[0].dtype,), x.dtype)
    if function is None and x.args and is_wide(operand := x.args[0].dtype):
        is_native = is_native and (is_hardware or x.kind not in _WRONG_IN_SOFTWARE)
        own = (native if is_native else floats if operand is FLOAT64 else integers).PRIMITIVES
        function = own.get(x.kind) or elementary.PRIMITIVES.get(x.kind)
    return None if function is None else traced(function, tuple(arg.dtype for arg in x.args))
