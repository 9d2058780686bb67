"""Arithmetic, comparisons, casts and activations. Integers follow the rules that all importers share."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers import arithmetic
from twinshade.importers.arithmetic import convert
from twinshade.importers.pytorch.lowering import as_tensor, computed_in, lower_all, lowers, refuse
from twinshade.importers.values import Value, is_known, is_too_wide, on_device
from twinshade.importers.widths import is_exact
from twinshade.shared.dtypes import BOOL, FLOAT32, DType, floating, is_wide, signed

_SAME_NAME = """
    acos acosh asin asinh atan atanh cos cosh erf exp exp2 expm1 log log10 log1p log2 reciprocal rsqrt sin sinh sqrt
    tan tanh atan2 hypot nextafter copysign fmax fmin logaddexp
"""
_EUCLID = 48  # steps of his algorithm for each 32 bits. The worst case is Fibonacci's numbers, whose 48th needs 33
_COMPARISONS = {"eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater"}
_COMBINATIONS = {
    **{"mul": "multiply", "fmod": "fmod", "remainder": "remainder", "floor_divide": "floor_divide"},
    **{f"bitwise_{name}": f"bitwise_{name}" for name in ("and", "or", "xor", "left_shift", "right_shift")},
    **{"__lshift__": "bitwise_left_shift", "__rshift__": "bitwise_right_shift"},
}


def _is_number(x: Any) -> bool:
    return isinstance(x, int | float | complex)


def operand(x: Value, dtype: DType) -> Value:
    """A tensor or a number, for arithmetic in `dtype`. Floats are the device's, and numbers stay as they are there."""
    if dtype.kind in "fc":
        return x if _is_number(x) and type(x) is not bool else computed_in(_on_device(x, dtype), dtype)
    return convert(as_tensor(x) if _is_number(x) else x, dtype)


def _on_device(x: Value, dtype: DType) -> Array:
    return ts.asarray(x, dtype) if _is_number(x) else on_device(x.astype(dtype) if is_too_wide(x) else x)


def _combine(name: str, a: Value, b: Value, *, dtype: DType) -> Value:
    a, b = operand(a, dtype), operand(b, dtype)
    return getattr(ts, name)(a, b) if dtype.kind in "fc" else arithmetic.combine(name, a, b)


def _sum(name: str, a: Value, b: Value, factor: Any = 1, *, alpha: Any = 1, dtype: DType) -> Value:
    """One overload takes the factor by position, and the other as `alpha`."""
    for scale in (factor, alpha):
        b = b if _is_number(scale) and scale == 1 else _combine("multiply", b, scale, dtype=dtype)
    return _combine(name, a, b, dtype=dtype)


def _extreme(name: str, a: Value, b: Value, *, dtype: DType) -> Value:
    a, b = operand(a, dtype), operand(b, dtype)
    return getattr(ts, name)(a, b) if dtype.kind in "fc" else arithmetic.extreme(name, a, b)


def _compare(name: str, a: Value, b: Value) -> Value:
    kinds = [np.dtype(type(x) if type(x) in (float, complex) else int) if _is_number(x) else x.dtype for x in (a, b)]
    if any(dtype.kind in "fc" for dtype in kinds):
        return getattr(ts, name)(*(x if _is_number(x) else _on_device(x, FLOAT32) for x in (a, b)))
    if type(b) is int and a.dtype.kind in "iu":  # PyTorch wraps the number, so that to a byte 300 means 44
        b = np.array(b).astype(a.dtype)
    return arithmetic.compare(name, *(as_tensor(x) if _is_number(x) else x for x in (a, b)))


lower_all({name: partial(_combine, ours) for name, ours in _COMBINATIONS.items()}, "values")
lower_all({name: partial(_compare, ours) for name, ours in (_COMPARISONS | {"ge": "greater_equal"}).items()}, "values")
lower_all({"add": partial(_sum, "add"), "sub": partial(_sum, "subtract")}, "values")
lower_all({name: partial(_extreme, name) for name in ("minimum", "maximum")}, "values")
lower_all({name: getattr(ts, name) for name in _SAME_NAME.split()}, "promoted")
lower_all({name: getattr(ts, name) for name in ("isnan", "isinf", "signbit", "angle")})
lower_all({f"logical_{name}": getattr(ts, f"logical_{name}") for name in ("and", "or", "xor", "not")})
lower_all({"abs": lambda x: abs(x), "neg": lambda x: -x, "bitwise_not": lambda x: ~x}, "either")
lower_all(
    {
        "ceil": ts.ceil,
        "floor": ts.floor,
        "trunc": ts.trunc,
        "round": lambda x, *, decimals=0: ts.round(x, decimals),
        "sign": lambda x: ts.astype(x > 0, ts.int32) - ts.astype(x < 0, ts.int32),  # NaN gives 0
        "ldexp": lambda x, n: x * ts.exp2(n),
        "relu": ts.nn.relu,
        "sigmoid": ts.nn.sigmoid,
        "silu": ts.nn.silu,
        "mish": ts.nn.mish,
        "hardswish": ts.nn.hard_swish,
        "hardsigmoid": lambda x: ts.nn.hard_sigmoid(x),
        "leaky_relu": ts.nn.leaky_relu,
        "hardtanh": lambda x, low, high: ts.where(x <= low, low, ts.where(x >= high, high, x)),
        "gelu": lambda x, *, approximate: ts.nn.gelu(x, approximate == "tanh"),
        "elu": lambda x, alpha, scale, inner: scale * ts.where(x > 0, x, alpha * ts.expm1(ts.clip(x, max=0) * inner)),
        "hardshrink_backward softshrink_backward": lambda g, x, limit: ts.where(abs(x) <= limit, 0, g),
        "softplus": lambda x, beta, limit: ts.where(x * beta > limit, x, ts.nn.softplus(x * beta) / beta),
    },
    "promoted",
)
lower_all(
    {
        "complex": ts.complex,
        "polar": lambda length, angle: ts.complex(length * ts.cos(angle), length * ts.sin(angle)),
        "_conj _conj_physical conj_physical": ts.conj,
        "_neg_view": ts.negative,
        "view_as_real": lambda x: ts.stack([ts.real(x), ts.imag(x)], -1),
        "view_as_complex": lambda x: ts.complex(x[..., 0], x[..., 1]),
    }
)


@lowers("div", "values")
def divide(a: Value, b: Value, *, dtype: DType, rounding_mode: str | None = None) -> Value:
    if rounding_mode != "trunc":
        return _combine("floor_divide" if rounding_mode else "divide", a, b, dtype=dtype)
    if dtype.kind == "f":
        return ts.trunc(_combine("divide", a, b, dtype=dtype))
    whole = _combine("subtract", a, _combine("fmod", a, b, dtype=dtype), dtype=dtype)
    return _combine("floor_divide", whole, b, dtype=dtype)


@lowers("pow", "values")
def power(base: Value, exponent: Value, *, dtype: DType) -> Value:
    if dtype.kind not in "fc":
        return arithmetic.power(operand(base, dtype), operand(exponent, dtype))
    x = operand(base, dtype)
    shortcuts: dict[float, Callable[[Array], Array]] = {0.5: ts.sqrt, -0.5: ts.rsqrt, -1: ts.reciprocal}
    shortcuts |= {1: ts.positive, 2: ts.square, 3: lambda x: x * x * x}
    if type(exponent) in (int, float) and exponent in shortcuts:
        return shortcuts[exponent](x)
    return ts.pow(x, operand(exponent, dtype))


@lowers("gcd", "promoted")
def common_divisor(a: Array, b: Array) -> Array:
    def step(_: Array, pair: Any) -> Any:
        return ts.where(pair[1] == 0, pair[0], pair[1]), ts.where(pair[1] == 0, 0, pair[0] % pair[1])

    steps = _EUCLID * (2 if is_wide(a.dtype) else 1)
    return ts.fori_loop(0, steps, step, tuple(ts.broadcast_arrays(abs(a), abs(b))))[0]


lowers("lcm", "promoted")(lambda a, b: abs(a // ts.maximum(common_divisor(a, b), 1) * b))


@lowers("clamp", "values")
def clamp(x: Value, low: Value, high: Value, *, dtype: DType) -> Value:
    if dtype.kind == "f":  # at a bound the whole gradient goes to `x`, where `maximum` would share it
        return ts.clip(*(y if y is None else operand(y, dtype) for y in (x, low, high)))
    x = x if low is None else _extreme("maximum", x, low, dtype=dtype)
    return x if high is None else _extreme("minimum", x, high, dtype=dtype)


@lowers("where.self", "values")
def where(condition: Value, a: Value, b: Value, *, dtype: DType) -> Value:
    return arithmetic.where(convert(condition, BOOL), operand(a, dtype), operand(b, dtype))


@lowers("_to_copy", "values")
def cast(x: Value, *, dtype: DType, to_bfloat16: bool = False) -> Value:
    if x.dtype.kind == "c" and dtype.kind not in "cb":
        x = ts.real(on_device(x))
    if x.dtype == np.uint32 and dtype == np.int64 and not is_known(x) and not is_exact.get():
        raise refuse("without precision='exact', a cast from uint32 to int64")
    return _rounded(on_device(convert(x, dtype))) if to_bfloat16 else convert(x, dtype)


@lowers("convert_element_type", "values", "prims")
def primitive_cast(x: Value, name: str, *, dtype: DType) -> Value:
    return cast(x, dtype=dtype, to_bfloat16=name == "bfloat16")


lowers("fma", "promoted", "prims")(lambda a, b, c: a * b + c)


def _rounded(x: Array) -> Array:
    """The nearest bfloat16, through which a gradient passes unchanged."""
    fixed = ts.stop_gradient(x)
    bits = fixed.view(ts.uint32)
    nearest = ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16 << 16).view(ts.float32)
    return ts.where(ts.isfinite(nearest) & ts.isfinite(fixed), x + (nearest - fixed), x)


@lowers("view.dtype")
def reinterpret(x: Array, name: str, *, dtype: DType) -> Array:
    if name == "bfloat16" or (dtype.itemsize == 8 and not is_exact.get()):
        raise refuse(f"viewing a tensor's bits as {name}")
    return x.view(dtype)


@lowers("frexp")
def frexp(x: Array) -> tuple[Array, Array]:
    info = np.finfo(dtype := floating(x.dtype))
    bits, field, half = ts.astype(x, dtype).view(signed(dtype)), 2 * info.maxexp - 1, info.maxexp - 2
    is_plain = ts.isfinite(x) & (x != 0)
    fraction = (bits & ~(field << info.nmant) | half << info.nmant).view(dtype)
    return ts.where(is_plain, fraction, x), ts.where(is_plain, (bits >> info.nmant & field) - half, 0)
