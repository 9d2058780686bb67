"""Python's arithmetic on sizes, the checks of it, and branches and loops."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.limits import trips
from twinshade.importers.loops import carried, rolled
from twinshade.importers.program import Program
from twinshade.importers.pytorch.lowering import as_tensor, lower_all, lowers
from twinshade.importers.values import Value, known, on_device
from twinshade.shared.errors import InputError

_BINARY = "add sub mul truediv floordiv mod pow lshift rshift and_ or_ xor eq ne lt le gt ge"
_UNARY = "sqrt cos cosh sin sinh tan tanh asin acos atan log2"

lower_all(
    {
        **{name: getattr(operator, name) for name in f"{_BINARY} neg pos abs".split()},
        **{f"sym_{name} _sym_{name} {name}": getattr(math, name) for name in _UNARY.split()},
        "floor": lambda x: x if isinstance(x, int) else math.floor(x),
        "ceil": lambda x: x if isinstance(x, int) else math.ceil(x),
        "trunc sym_int": lambda x: x if isinstance(x, int) else math.trunc(x),
        "round": round,
        "sym_float": lambda x: float(x),
        "sym_not": operator.not_,
        "sym_max max": lambda a, b: max(a, b),
        "sym_min min": lambda a, b: min(a, b),
        "sym_sum": lambda terms: sum(terms),
        "sym_ite": lambda condition, a, b: a if condition else b,
    },
    namespace="python",
)
lower_all({"sym_size.int": lambda x, dim: x.shape[dim], "sym_numel.default": lambda x: x.size}, "values")
lowers("_make_token", namespace="prims")(lambda: ts.zeros(0))
lowers("_local_scalar_dense", "either")(lambda x: x.reshape(()) if type(x) is Array else x.item())


@lowers("_assert_scalar")
def check(holds: bool, message: str) -> bool:
    if not holds:
        raise InputError(f"the inputs break an assumption of PyTorch's trace: {message}")
    return True


@lowers("cond", "values", "higher_order")
def cond(predicate: Value, if_true: Program, if_false: Program, operands: Sequence[Value]) -> list[Value]:
    if type(predicate) is Array:
        branches = [lambda body=body: carried(body(*_tensors(operands))) for body in (if_true, if_false)]
        if (results := rolled(lambda: ts.cond(predicate.reshape(()), *branches))) is not None:
            return list(results)
    is_true = predicate if isinstance(predicate, bool) else known(predicate).item()
    return (if_true if is_true else if_false)(*_tensors(operands))


@lowers("while_loop", "values", "higher_order")
def while_loop(test: Program, body: Program, start: Sequence[Value], fixed: Sequence[Value]) -> list[Value]:
    state, fixed = _tensors(start), _tensors(fixed)

    def attempt() -> Any:
        return ts.while_loop(
            lambda now: on_device(test(*now, *fixed)[0]).reshape(()),
            lambda now: carried(body(*now, *fixed)),
            carried(state),
        )

    if (results := rolled(attempt)) is not None:
        return list(results)
    for _ in trips():
        if not known(test(*state, *fixed)[0]).item():
            break
        state = body(*state, *fixed)
    return state


def _tensors(values: Sequence[Value]) -> list[Value]:
    """As a body takes them."""
    return [as_tensor(x) if isinstance(x, int | float) else x for x in values]
