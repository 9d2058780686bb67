"""Bringing operands to a common dtype. Python numbers are weakly typed: they raise only the kind."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

from twinshade import functions as xp  # for the families that build on this one
from twinshade.core.arrays import Array, ArrayLike, as_array, as_exact, asarray, scalar
from twinshade.core.gradients import gradient
from twinshade.core.ops import apply
from twinshade.runtime.placement import Device
from twinshade.shared import dtypes
from twinshade.shared.dtypes import BOOL, COMPLEX64, FLOAT16, FLOAT32, INT32, INT64, DType, is_wide
from twinshade.shared.errors import DTypeError
from twinshade.shared.ops import elementwise as ops
from twinshade.shared.sizes import Size

__all__ = ["astype"]

WEAK = {bool: BOOL, int: INT32, Size: INT32, float: FLOAT32, complex: COMPLEX64}
KINDS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


def common_dtype(operands: Sequence[Any]) -> DType:
    """The dtype of a result, for arrays and Python numbers."""
    if has_wide(operands) and all(type(x) is not Array or x._node.weak for x in operands):
        return reduce(dtypes.promote, [x.dtype if type(x) is Array else WEAK.get(type(x), FLOAT32) for x in operands])
    strong = weak = None
    for x in operands:
        if type(x) is Array and (not x._node.weak or x.dtype is INT64):
            dtype = INT32 if x._node.weak else x.dtype  # a traced integer is as any loop's counter
            strong = dtype if strong is None or strong is dtype else dtypes.promote(strong, dtype)
        else:
            dtype = WEAK.get(type(x), FLOAT32)
            weak = dtype if weak is None or KINDS[dtype.kind] > KINDS[weak.kind] else weak
    if strong is None:
        return FLOAT32 if weak is None else weak
    if weak is not None and KINDS[weak.kind] > KINDS[strong.kind]:
        return dtypes.promote(weak, strong) if is_wide(strong) else weak
    return strong


def has_wide(values: Iterable[Any]) -> bool:
    return any(type(x) is Array and is_wide(x._node.spec.dtype) for x in values)


def beside(op: str, x: ArrayLike, *others: ArrayLike) -> Array:
    """An operand as an array. Beside a wide one, data from the host keeps its 64 bits too."""
    return as_exact(x, op) if has_wide(others) else as_array(x, op)


def promote(op: str, *operands: ArrayLike, inexact: bool = False) -> list[Array]:
    """The operands as arrays of one dtype. With `inexact`, integers and bools become floats."""
    singles: list[Array] = []
    for x in operands:  # float32 with Python numbers is most calls, and this way takes half the time
        if type(x) is Array and x._node.spec.dtype is FLOAT32 and x._imag is None:
            singles.append(x)
        elif type(x) is float or (type(x) is int and singles):
            singles.append(scalar(x, FLOAT32, op))
        else:
            return _promote(op, operands, inexact)
    return singles


def _promote(op: str, operands: Sequence[ArrayLike], inexact: bool) -> list[Array]:
    given = [x if type(x) is Array or type(x) in WEAK else beside(op, x, *operands) for x in operands]
    dtype = common_dtype(given)
    if inexact and dtype.kind not in "fc":
        dtype = dtypes.floating(dtype)
    return [cast(x, dtype) if type(x) is Array else as_array(x, op, dtype) for x in given]


def cast(x: Array, dtype: DType) -> Array:
    """`x` in a supported dtype. It is the same handle if nothing changes, so do not give it to a user."""
    if x.dtype is dtype:
        return x
    if dtype.kind == "c":
        parts = (x.real, x.imag) if x.dtype.kind == "c" else (x, xp.zeros(x.shape, dtypes.floating(dtype)))
        return Array(*(cast(part, dtypes.floating(dtype))._node for part in parts))
    if x.dtype.kind != "c":
        return apply(ops.astype, x, dtype)
    if dtype is not BOOL:
        raise DTypeError(f"astype: {x.dtype} cannot become {dtype}; take ts.real, ts.imag or ts.abs first")
    return x != 0


def astype(x: ArrayLike, dtype: Any, /, *, copy: bool = True, device: Device | None = None) -> Array:
    """The array in another dtype. Floats saturate at the ends of the 32-bit integers, and NaN becomes 0.

    >>> ts.astype([1.9, -1.9], ts.int32)
    Array([ 1, -1], dtype=int32)
    """
    x = as_array(x, "astype")
    result = asarray(cast(x, dtypes.canonical(dtype, "astype")), device=device)
    return result.copy() if copy and result is x else result


@gradient(ops.astype)
def _astype_gradient(g: Array, y: Array, x: Array, dtype: DType) -> Array:
    return g


def reinterpret(x: Array, dtype: DType) -> Array:
    """The bits of `x` as another dtype."""
    if x.dtype is dtype:
        return x.copy()
    if x.itemsize != dtype.itemsize or FLOAT16 in (x.dtype, dtype) or "c" in (x.dtype.kind, dtype.kind):
        raise DTypeError(f"view: {x.dtype} cannot be read as {dtype}; use a dtype of the same size, other than float16")
    return apply(ops.reinterpret, x, dtype) if "f" in (x.dtype.kind, dtype.kind) else cast(x, dtype)
