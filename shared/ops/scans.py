"""Running totals along an axis, and the ways in which those and scatters combine values."""

from functools import partial

from twinshade.shared import dtypes
from twinshade.shared.definitions.forms import Input, Scan
from twinshade.shared.definitions.op import planewise_op
from twinshade.shared.dtypes import BOOL, DType
from twinshade.shared.expressions import scalar
from twinshade.shared.expressions.expr import Expr
from twinshade.shared.expressions.simplify import binary


def combine(mode: str, old: Expr, new: Expr) -> Expr:
    if mode == "set":
        return new
    if old.dtype is BOOL:
        return old | new if mode in ("add", "max") else old & new
    if mode in ("min", "max"):
        return scalar.minimum(old, new) if mode == "min" else scalar.maximum(old, new)
    return binary("add" if mode == "add" else "mul", old, new)


def identity(mode: str, dtype: DType) -> float:
    """The value that `combine` ignores."""
    lowest, highest = dtypes.extremes(dtype)
    return {"add": 0, "multiply": 1, "min": highest, "max": lowest}[mode]


@planewise_op
def scan(x: Input, axis: int, mode: str) -> Scan:
    return Scan(x.shape, x.dtype, axis, lambda *index: x[index], identity(mode, x.dtype), partial(combine, mode))
