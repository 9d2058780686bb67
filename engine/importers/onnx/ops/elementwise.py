"""Arithmetic and comparisons."""

import operator
from functools import partial, reduce
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.onnx.lowering import Tensor, lowers, namespace, placed
from twinshade.importers.onnx.ops.casts import convert, widened
from twinshade.importers.values import Value, is_known, is_too_wide
from twinshade.shared import dtypes
from twinshade.shared.shapes import broadcast

# Ops that are one public function, under the same name in NumPy.
_UNARY = {
    **{kind: kind.lower() for kind in ("Abs", "Ceil", "Floor", "Round", "Sign", "Sqrt", "Reciprocal", "IsNaN")},
    **{kind: kind.lower() for kind in ("Exp", "Expm1", "Log", "Log1p", "Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh")},
    **{kind: kind.lower() for kind in ("Asin", "Acos", "Atan", "Asinh", "Acosh", "Atanh")},
    **{"Neg": "negative", "Not": "logical_not", "BitwiseNot": "bitwise_invert"},
}
_ARITHMETIC = {
    **{"Add": "add", "Sum": "add", "Sub": "subtract", "Mul": "multiply"},
    **{"And": "logical_and", "Or": "logical_or", "Xor": "logical_xor"},
    **{"BitwiseAnd": "bitwise_and", "BitwiseOr": "bitwise_or", "BitwiseXor": "bitwise_xor"},
}
_COMPARISONS = {
    **{"Equal": "equal", "Less": "less", "Greater": "greater"},
    **{"LessOrEqual": "less_equal", "GreaterOrEqual": "greater_equal"},
}


def operands(*values: Value) -> tuple[Any, ...]:
    """The namespace in which values that broadcast together are combined, then the values."""
    shape = broadcast("the inputs", *(value.shape for value in values))
    xp = namespace(*values, shape=shape)
    if xp is ts and any(value.size != 1 and value.ndim == len(shape) for value in values):
        # A scalar takes none of a kernel's few buffers.
        values = tuple(x.reshape(()) if is_known(x) and x.size == 1 and x.ndim else x for x in values)
    return xp, *(placed(xp, value) for value in values)


def _nearest(x: Value) -> Value:
    return np.clip(x, *dtypes.bounds(dtypes.canonical(x.dtype)))


def _operands_with_sentinels(*values: Value) -> tuple[Any, ...]:
    """As `operands`, but on the device a single number beyond 32 bits, such as INT64_MAX, acts as its nearest.

    `Where` and the comparisons must agree on this, since a model may fill with a sentinel and then look for it.
    """
    xp, *tensors = operands(*(_nearest(x) if is_too_wide(x) and x.size == 1 else x for x in values))
    return operands(*values) if xp is np else (xp, *tensors)


def _unary(name: str, x: Tensor) -> Tensor:
    return getattr(namespace(x), name)(x)


def _combine(name: str, *values: Value) -> Tensor:
    xp, *tensors = operands(*values)
    return reduce(getattr(xp, name), tensors)


def _compare(name: str, *values: Value) -> Tensor:
    xp, a, b = _operands_with_sentinels(*values)
    return getattr(xp, name)(a, b)


def _extreme(name: str, *values: Value) -> Tensor:
    """A bound that narrower data cannot reach, such as the int64 that means 'none', acts as its nearest."""
    if not all(map(is_too_wide, values)):
        end = name == "minimum"
        values = tuple(
            getattr(np, name)(x, dtypes.bounds(dtypes.canonical(x.dtype))[end]) if is_too_wide(x) else x for x in values
        )
    return _combine(name, *values)


for _kind, _name in _UNARY.items():
    lowers(_kind)(partial(_unary, _name))
for _kind, _name in _ARITHMETIC.items():
    lowers(_kind)(partial(_combine, _name))
for _kind, _name in _COMPARISONS.items():
    lowers(_kind)(partial(_compare, _name))
lowers("Min")(partial(_extreme, "minimum"))
lowers("Max")(partial(_extreme, "maximum"))


@lowers("Mean")
def mean(*values: Value) -> Tensor:
    return convert(_combine("add", *map(widened, values)) / len(values), values[0].dtype)


@lowers("Div")
def divide(a: Value, b: Value) -> Tensor:
    xp, a, b = operands(a, b)
    return a / b if a.dtype.kind == "f" else (a - xp.fmod(a, b)) // b  # integers round towards zero


@lowers("Mod")
def modulo(a: Value, b: Value, *, fmod: int = 0) -> Tensor:
    return _combine("fmod" if fmod else "remainder", a, b)


@lowers("Pow")
def power(base: Value, exponent: Value) -> Tensor:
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


@lowers("BitShift", direction=("LEFT", "RIGHT"))
def bit_shift(x: Value, amount: Value, *, direction: str) -> Tensor:
    return _combine(f"bitwise_{direction.lower()}_shift", x, amount)


@lowers("Where")
def where(condition: Value, x: Value, y: Value) -> Tensor:
    xp, *tensors = _operands_with_sentinels(condition, x, y)
    return xp.where(*tensors)


@lowers("Clip")
def clip(x: Value, min: Value = None, max: Value = None) -> Value:
    for name, bound in (("maximum", min), ("minimum", max)):
        if bound is not None:
            x = _extreme(name, x, np.array(bound, x.dtype) if isinstance(bound, float) else bound)
    return x


@lowers("IsInf")
def is_infinite(x: Array, *, detect_negative: int = 1, detect_positive: int = 1) -> Array:
    return ts.isinf(x) & ts.where(x < 0, bool(detect_negative), bool(detect_positive))


@lowers("Erf")
def erf(x: Array) -> Array:
    return convert(ts.erf(x), x.dtype)
