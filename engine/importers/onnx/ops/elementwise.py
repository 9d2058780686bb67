"""Arithmetic and comparisons."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.arrays import Array
from twinshade.importers.onnx.lowering import Tensor, lowers, namespace, placed
from twinshade.importers.onnx.ops.casts import convert
from twinshade.importers.values import Value, is_known, on_device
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
_ORDERING = {
    **{"Equal": "equal", "Less": "less", "Greater": "greater", "Min": "minimum", "Max": "maximum"},
    **{"LessOrEqual": "less_equal", "GreaterOrEqual": "greater_equal"},
}


def operands(*values: Value, saturate: bool = False) -> tuple[Any, ...]:
    """The namespace in which values that broadcast together are combined, then the values.

    With `saturate`, a constant too wide for the device, such as the int64 that means 'no bound', is its nearest.
    """
    shape = broadcast("the inputs", *(value.shape for value in values))
    if namespace(*values, shape=shape) is np:
        return np, *values
    full_rank = any(value.size != 1 and value.ndim == len(shape) for value in values)

    def place(value: Value) -> Array:
        if is_known(value) and value.size == 1:
            if saturate and value.dtype.kind in "iu":
                value = np.clip(value, *dtypes.bounds(dtypes.canonical(value.dtype)))
            if full_rank and value.ndim:
                value = value.reshape(())  # a scalar takes none of a kernel's few buffers
        return on_device(value)

    return ts, *map(place, values)


def _unary(name: str, x: Tensor) -> Tensor:
    return getattr(namespace(x), name)(x)


def _combine(name: str, *values: Value, saturate: bool = False) -> Tensor:
    xp, *tensors = operands(*values, saturate=saturate)
    return reduce(getattr(xp, name), tensors)


def _combining(name: str, saturate: bool) -> Callable[..., Tensor]:
    return lambda *values: _combine(name, *values, saturate=saturate)


for _kind, _name in _UNARY.items():
    lowers(_kind)(partial(_unary, _name))
for _kind, _name in (_ARITHMETIC | _ORDERING).items():
    lowers(_kind)(_combining(_name, saturate=_kind in _ORDERING))


@lowers("Mean")
def mean(*values: Value) -> Tensor:
    return _combine("add", *values) / len(values)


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
    xp, *tensors = operands(condition, x, y, saturate=True)
    return xp.where(*tensors)


@lowers("Clip")
def clip(x: Value, min: Value = None, max: Value = None) -> Value:
    for name, bound in (("maximum", min), ("minimum", max)):
        if bound is not None:
            x = _combine(name, x, np.array(bound, x.dtype) if isinstance(bound, float) else bound, saturate=True)
    return x


@lowers("IsInf")
def is_infinite(x: Array, *, detect_negative: int = 1, detect_positive: int = 1) -> Array:
    return ts.isinf(x) & ts.where(x < 0, bool(detect_negative), bool(detect_positive))


@lowers("Erf")
def erf(x: Array) -> Array:
    return convert(ts.erf(x), x.dtype)
