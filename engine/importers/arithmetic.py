"""Where a model's arithmetic is done, and how its 64-bit integers meet the device's 32.

What is small and known, or too wide for the device, is computed on the host, exactly.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from math import prod
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.importers.limits import MAX_HOST_ELEMENTS, check_shape
from twinshade.importers.positions import check_growth
from twinshade.importers.values import Value, is_known, is_too_wide, known, on_device
from twinshade.importers.widths import device_dtype
from twinshade.shared import dtypes
from twinshade.shared.dtypes import DType
from twinshade.shared.errors import RangeError
from twinshade.shared.shapes import broadcast
from twinshade.shared.sizes import varies

_FOLDED = 1024  # elements; shape arithmetic needs no more, and what the device computes is shared among plans
GROWTH: dict[str, Callable[[float, float], float]] = {
    **{"add": operator.add, "subtract": operator.sub, "multiply": operator.mul},
    **{"bitwise_left_shift": lambda a, b: a * 2 ** min(b, 64), "pow": lambda a, b: abs(a) ** min(abs(b), 32)},
}


def namespace(*values: Value, shape: Sequence[int] = ()) -> Any:
    """NumPy if the values are known and small, as is the `shape` to be made from them; else our own functions.

    It is also NumPy if one of them is too wide for the device, so that the result is exact.
    """
    size = prod(check_shape("the result", shape))
    if wide := [value.size for value in values if is_too_wide(value)]:
        if (most := max(size, *wide)) > MAX_HOST_ELEMENTS:
            raise RangeError(
                f"integers beyond 32 bits are computed on the host, for at most {MAX_HOST_ELEMENTS:,} elements, "
                f"not {most:,}; bring them into int32's range, or give smaller batches"
            )
        return np
    is_small = not varies(shape) and size <= _FOLDED
    return np if is_small and all(is_known(value) and value.size <= _FOLDED for value in values) else ts


def placed(xp: Any, value: Value) -> Value:
    """The value as the functions of the namespace `xp` take it."""
    return known(value) if xp is np else on_device(value)


def convert(x: Value, dtype: DType) -> Value:
    if x.dtype == dtype:
        return x
    return x.astype(dtype) if namespace(x) is np else ts.astype(on_device(x), device_dtype(dtype))


def as_int64(indices: Value) -> Value:
    """Indices that the device found, which has them as int32."""
    return convert(indices, np.dtype(np.int64))


def operands(*values: Value) -> tuple[Any, ...]:
    """The namespace in which values that broadcast together are combined, then the values."""
    shape = broadcast("the inputs", *(value.shape for value in values))
    xp = namespace(*values, shape=shape)
    if xp is ts and any(value.size != 1 and value.ndim == len(shape) for value in values):
        # A scalar takes none of a kernel's few buffers.
        values = tuple(x.reshape(()) if is_known(x) and x.size == 1 and x.ndim else x for x in values)
    return xp, *(placed(xp, value) for value in values)


def _nearest(x: Value) -> Value:
    return np.clip(x, *dtypes.bounds(device_dtype(x.dtype)))


def _operands_with_sentinels(*values: Value) -> tuple[Any, ...]:
    """As `operands`, but on the device a single number beyond 32 bits, such as INT64_MAX, acts as its nearest.

    `Where` and the comparisons must agree on this, since a model may fill with a sentinel and then look for it.
    """
    xp, *tensors = operands(*(_nearest(x) if is_too_wide(x) and x.size == 1 else x for x in values))
    return operands(*values) if xp is np else (xp, *tensors)


def combine(name: str, *values: Value) -> Value:
    if name in GROWTH:
        check_growth(GROWTH[name], values)
    xp, *tensors = operands(*values)
    return reduce(getattr(xp, name), tensors)


def compare(name: str, *values: Value) -> Value:
    xp, a, b = _operands_with_sentinels(*values)
    return getattr(xp, name)(a, b)


def extreme(name: str, *values: Value) -> Value:
    """A bound that narrower data cannot reach, such as the int64 that means 'none', acts as its nearest."""
    if not all(map(is_too_wide, values)):
        end = name == "minimum"
        values = tuple(
            getattr(np, name)(x, dtypes.bounds(device_dtype(x.dtype))[end]) if is_too_wide(x) else x for x in values
        )
    return combine(name, *values)


def power(base: Value, exponent: Value) -> Value:
    check_growth(GROWTH["pow"], (base, exponent))
    if is_known(exponent) and exponent.size == 1 and exponent.ndim <= base.ndim and exponent.item() in (1, 2, 3):
        return reduce(operator.mul, [placed(namespace(base), base)] * int(exponent.item()))
    xp, x, y = operands(base, exponent)
    if x.dtype.kind != "f" and y.dtype.kind == "i":  # a negative power leaves only 1 and -1 whole
        return convert(xp.where((y < 0) & (abs(x) != 1), 0, xp.pow(x, abs(y))), x.dtype)
    if x.dtype.kind == "f" or y.dtype.kind != "f":
        return convert(xp.pow(x, y), x.dtype)
    # The device's power may fall just short of a whole number, which truncation would turn into one less.
    result = xp.pow(x, y)
    return convert(xp.where(xp.round(y) == y, xp.where(y < 0, result, xp.round(result)), result), x.dtype)


def where(condition: Value, x: Value, y: Value) -> Value:
    xp, *tensors = _operands_with_sentinels(condition, x, y)
    if xp is ts and is_known(x) and x.shape in ((), (1,)) and x.tobytes() == bytes(4) and np.ndim(y):
        tensors[1] = 0  # as exported attention has, for the rows that see nothing
    return xp.where(*tensors)


def plus(x: ts.Array, *terms: ts.Array | None) -> ts.Array:
    """The sum of those that are present."""
    return sum((term for term in terms if term is not None), x)
