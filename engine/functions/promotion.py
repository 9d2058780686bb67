"""Bringing operands to a common dtype. Python numbers are weakly typed: they raise only the kind."""

from typing import Any

from twinshade.arrays import Array, ArrayLike, as_array
from twinshade.gradients import gradient
from twinshade.ops import apply
from twinshade.shared import dtypes
from twinshade.shared.dtypes import BOOL, COMPLEX64, FLOAT32, INT32, DType
from twinshade.shared.ops import elementwise as ops

__all__ = ["astype"]

_WEAK = {bool: BOOL, int: INT32, float: FLOAT32, complex: COMPLEX64}
_KINDS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


def common_dtype(operands: list[Any]) -> DType:
    """The dtype of a result, for arrays and Python numbers."""
    strong = weak = None
    for x in operands:
        if type(x) is Array and not x._node.weak:
            strong = x.dtype if strong is None or strong is x.dtype else dtypes.promote(strong, x.dtype)
        else:
            dtype = _WEAK.get(type(x), FLOAT32)
            weak = dtype if weak is None or _KINDS[dtype.kind] > _KINDS[weak.kind] else weak
    if strong is None or (weak is not None and _KINDS[weak.kind] > _KINDS[strong.kind]):
        return FLOAT32 if weak is None else weak
    return strong


def promote(op: str, *operands: ArrayLike, inexact: bool = False) -> list[Array]:
    """The operands as arrays of one dtype. With `inexact`, integers and bools become float32."""
    given = [x if type(x) is Array or type(x) in _WEAK else as_array(x, op) for x in operands]
    dtype = common_dtype(given)
    if inexact and dtype.kind not in "fc":
        dtype = FLOAT32
    return [cast(x, dtype) if type(x) is Array else as_array(x, op, dtype) for x in given]


def cast(x: Array, dtype: DType) -> Array:
    return x if x.dtype is dtype else astype(x, dtype)


def astype(x: ArrayLike, dtype: Any, /) -> Array:
    """The array in another dtype.

    >>> ts.astype(ts.asarray([1.5]), ts.int32).dtype
    dtype('int32')
    """
    return apply(ops.astype, as_array(x, "astype"), dtypes.canonical(dtype, "astype"))


@gradient(ops.astype)
def _astype_gradient(g: Array, y: Array, x: Array, dtype: DType) -> Array:
    return g
