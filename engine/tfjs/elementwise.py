"""Element-wise kernels."""

from functools import reduce

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.shared import dtypes
from twinshade.tfjs.conventions import stored
from twinshade.tfjs.signatures import DTypeName, Kernels

LEAKY_SLOPE = 0.2


def cast(x: Array, *, dtype: DTypeName) -> Array:
    """Only the real part of a complex number counts, even towards a bool."""
    return ts.astype(ts.real(x) if x.dtype.kind == "c" and dtype != "complex64" else x, dtype)


def clip_by_value(x: Array, *, clip_value_min: float, clip_value_max: float) -> Array:
    least, greatest = dtypes.extremes(x.dtype)
    low, high = (stored(min(max(bound, least), greatest), x.dtype) for bound in (clip_value_min, clip_value_max))
    return ts.clip(x, low, high)


def leaky_relu(x: Array, *, alpha: float = LEAKY_SLOPE) -> Array:
    return ts.nn.leaky_relu(x, alpha)


def select(condition: Array, t: Array, e: Array) -> Array:
    """A vector of conditions chooses whole rows."""
    if condition.ndim == 1:
        condition = ts.reshape(condition, (condition.size, *[1] * (t.ndim - 1)))
    return ts.where(condition, t, e)


def step(x: Array, *, alpha: float = 0) -> Array:
    return ts.where(x > 0, ts.ones_like(x), ts.where(ts.isnan(x), x, stored(alpha, x.dtype)))


KERNELS: Kernels = {
    "Abs": lambda x: ts.abs(x),
    "Acos": lambda x: ts.acos(x),
    "Acosh": lambda x: ts.acosh(x),
    "Add": lambda a, b: ts.add(a, b),
    "AddN": lambda *arrays: reduce(ts.add, arrays),
    "Asin": lambda x: ts.asin(x),
    "Asinh": lambda x: ts.asinh(x),
    "Atan": lambda x: ts.atan(x),
    "Atan2": lambda a, b: ts.atan2(a, b),
    "Atanh": lambda x: ts.atanh(x),
    "BitwiseAnd": lambda a, b: ts.bitwise_and(a, b),
    "Cast": cast,
    "Ceil": lambda x: ts.ceil(x),
    "ClipByValue": clip_by_value,
    "Complex": lambda real, imag: ts.complex(real, imag),
    "ComplexAbs": lambda x: ts.abs(x),
    "Cos": lambda x: ts.cos(x),
    "Cosh": lambda x: ts.cosh(x),
    "Elu": lambda x: ts.nn.elu(x),
    "EluGrad": lambda dy, y: ts.where(y >= 0, dy, dy * (y + 1)),
    "Equal": lambda a, b: ts.equal(a, b),
    "Erf": lambda x: ts.erf(x),
    "Exp": lambda x: ts.exp(x),
    "Expm1": lambda x: ts.expm1(x),
    "Floor": lambda x: ts.floor(x),
    "FloorDiv": lambda a, b: ts.astype(a // b, ts.int32),
    "Greater": lambda a, b: ts.greater(a, b),
    "GreaterEqual": lambda a, b: ts.greater_equal(a, b),
    "Identity": lambda x: x,
    "Imag": lambda input: ts.imag(input),
    "IsFinite": lambda x: ts.isfinite(x),
    "IsInf": lambda x: ts.isinf(x),
    "IsNan": lambda x: ts.isnan(x),
    "LeakyRelu": leaky_relu,
    "Less": lambda a, b: ts.less(a, b),
    "LessEqual": lambda a, b: ts.less_equal(a, b),
    "Log": lambda x: ts.log(x),
    "Log1p": lambda x: ts.log1p(x),
    "LogicalAnd": lambda a, b: ts.logical_and(a, b),
    "LogicalNot": lambda x: ts.logical_not(x),
    "LogicalOr": lambda a, b: ts.logical_or(a, b),
    "Maximum": lambda a, b: ts.maximum(a, b),
    "Minimum": lambda a, b: ts.minimum(a, b),
    "Mod": lambda a, b: ts.remainder(a, b),
    "Multiply": lambda a, b: ts.multiply(a, b),
    "Neg": lambda x: ts.negative(x),
    "NotEqual": lambda a, b: ts.not_equal(a, b),
    "Pow": lambda a, b: ts.pow(a, b),
    "Prelu": lambda x, alpha: ts.nn.prelu(x, alpha),
    "Real": lambda input: ts.real(input),
    "RealDiv": lambda a, b: ts.divide(a, b),
    "Reciprocal": lambda x: ts.reciprocal(x),
    "Relu": lambda x: ts.nn.relu(x),
    "Relu6": lambda x: ts.nn.relu6(x),
    "Round": lambda x: ts.round(x),
    "Rsqrt": lambda x: ts.rsqrt(x),
    "Select": select,
    "Selu": lambda x: ts.nn.selu(x),
    "Sigmoid": lambda x: ts.nn.sigmoid(x),
    "Sign": lambda x: ts.where(ts.isnan(x), 0, ts.sign(x)),
    "Sin": lambda x: ts.sin(x),
    "Sinh": lambda x: ts.sinh(x),
    "Softplus": lambda x: ts.nn.softplus(x),
    "Sqrt": lambda x: ts.sqrt(x),
    "Square": lambda x: ts.square(x),
    "SquaredDifference": lambda a, b: ts.square(a - b),
    "Step": step,
    "Sub": lambda a, b: ts.subtract(a, b),
    "Tan": lambda x: ts.tan(x),
    "Tanh": lambda x: ts.tanh(x),
}
