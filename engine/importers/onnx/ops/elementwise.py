"""Arithmetic and comparisons."""

from functools import partial

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.arithmetic import (
    combine,
    compare,
    convert,
    extreme,
    namespace,
    operands,
    power,
    where,
)
from twinshade.importers.onnx.lowering import Tensor, lowers
from twinshade.importers.onnx.ops.casts import widened
from twinshade.importers.values import Value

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


def _unary(name: str, x: Tensor) -> Tensor:
    return getattr(namespace(x), name)(x)


for _kind, _name in _UNARY.items():
    lowers(_kind)(partial(_unary, _name))
for _kind, _name in _ARITHMETIC.items():
    lowers(_kind)(partial(combine, _name))
for _kind, _name in _COMPARISONS.items():
    lowers(_kind)(partial(compare, _name))
lowers("Pow")(power)
lowers("Where")(where)
lowers("Min")(partial(extreme, "minimum"))
lowers("Max")(partial(extreme, "maximum"))


@lowers("Mean")
def mean(*values: Value) -> Tensor:
    return convert(combine("add", *map(widened, values)) / len(values), values[0].dtype)


@lowers("Div")
def divide(a: Value, b: Value) -> Tensor:
    xp, a, b = operands(a, b)
    return a / b if a.dtype.kind == "f" else (a - xp.fmod(a, b)) // b  # integers round towards zero


@lowers("Mod")
def modulo(a: Value, b: Value, *, fmod: int = 0) -> Tensor:
    return combine("fmod" if fmod else "remainder", a, b)


@lowers("BitShift", direction=("LEFT", "RIGHT"))
def bit_shift(x: Value, amount: Value, *, direction: str) -> Tensor:
    return combine(f"bitwise_{direction.lower()}_shift", x, amount)


@lowers("Clip")
def clip(x: Value, min: Value = None, max: Value = None) -> Value:
    for name, bound in (("maximum", min), ("minimum", max)):
        if bound is not None:
            x = extreme(name, x, np.array(bound, x.dtype) if isinstance(bound, float) else bound)
    return x


@lowers("IsInf")
def is_infinite(x: Array, *, detect_negative: int = 1, detect_positive: int = 1) -> Array:
    return ts.isinf(x) & ts.where(x < 0, bool(detect_negative), bool(detect_positive))


@lowers("Erf")
def erf(x: Array) -> Array:
    return convert(ts.erf(x), x.dtype)
