"""Functions of elements that a program names and calls, rather than repeats."""

import inspect
from collections.abc import Callable
from functools import cache, wraps
from typing import NamedTuple

from twinshade.shared.dtypes import DType, is_wide
from twinshade.shared.expressions.expr import Expr, Index, Value, make, variable, wrap


class Routine(NamedTuple):
    name: str
    parameters: Index
    result: Expr


@cache
def traced(function: Callable[..., Expr], operands: tuple[DType, ...], *options: DType) -> Routine:
    """Its name tells the dtypes for which it was traced, as in `f64_add` or `i32_to_f64`."""
    parameters = tuple(map(variable, inspect.signature(function).parameters, operands))
    first = next(filter(is_wide, operands), operands[0])
    short = [f"{dtype.kind}{8 * dtype.itemsize}" for dtype in (first, *options)]
    name = "_".join([short[0], function.__name__.strip("_"), *short[1:]])
    return Routine(name, parameters, function(*parameters, *options))


def routine(function: Callable[..., Expr]) -> Callable[..., Expr]:
    """Makes each use of a function a call."""

    @wraps(function)
    def call(*given: Value) -> Expr:
        args = tuple(map(wrap, given))
        return make("call", traced(function, tuple(x.dtype for x in args)).result.dtype, args, function)

    return call
