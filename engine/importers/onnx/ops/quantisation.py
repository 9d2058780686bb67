"""Quantised tensors: a number is `(integer - zero) * scale`. Products accumulate exactly, in int32."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.onnx.lowering import lowers
from twinshade.importers.onnx.ops import activations, reductions, windows
from twinshade.importers.onnx.ops.casts import widened
from twinshade.importers.onnx.ops.layers import gemm, plus
from twinshade.importers.onnx.ops.movement import along, part
from twinshade.importers.onnx.tensors import DTYPES
from twinshade.importers.values import Value, Weight, is_weight, on_device
from twinshade.shared import dtypes
from twinshade.shared.errors import ModelError, UnsupportedModelError
from twinshade.shared.shapes import ceil_div


def _spread(parameter: Array, x: Array, axis: int, block_size: int = 0) -> Array:
    """A scale or zero point for the tensor, for each place on an axis, or for each block, ready to broadcast."""
    if parameter.size == 1:
        return parameter.reshape(())
    if block_size:
        return part(ts.repeat(parameter, block_size, axis=axis), axis, 0, x.shape[axis])
    return along(parameter, axis, x.ndim) if parameter.ndim == 1 else parameter


def _centred(x: Array, zero: Array | None, axis: int, block_size: int = 0) -> Array:
    x = ts.astype(x, np.float32 if x.dtype.kind == "f" else np.int32)
    return x if zero is None else x - _spread(zero, x, axis, block_size)


@lowers("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantise(
    x: Array, scale: Array, zero: Array | None = None, *, axis: int = 1, block_size: int = 0, output_dtype: int = 0
) -> Array:
    y = ts.astype(_centred(x, zero, axis, block_size), np.float32) * _spread(scale, x, axis, block_size)
    return ts.astype(y, DTYPES.get(output_dtype, scale.dtype))


@lowers("QuantizeLinear", "com.microsoft.QuantizeLinear", precision=(0, *DTYPES))
def quantise(
    x: Array,
    scale: Array,
    zero: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Array:
    exactness = DTYPES.get(precision, scale.dtype)
    steps = ts.astype(x, exactness) / ts.astype(_spread(scale, x, axis, block_size), exactness)
    dtype = DTYPES.get(output_dtype, dtypes.UINT8) if zero is None else zero.dtype
    return _rounded(widened(steps), None if zero is None else _spread(zero, x, axis, block_size), dtype)


def _rounded(steps: Array, zero: Array | None, dtype: dtypes.DType) -> Array:
    return ts.astype(ts.clip(plus(ts.round(steps), zero), *dtypes.bounds(dtype)), dtype)


@lowers("DynamicQuantizeLinear")
def quantise_dynamically(x: Array) -> tuple[Array, Array, Array]:
    scale, zero = _spanning(ts.min(x), ts.max(x))
    return quantise(x, scale, zero), scale, zero


def _spanning(low: Array, high: Array) -> tuple[Array, Array]:
    """The scale and zero point with which uint8 spans a range, and 0."""
    low, high = ts.minimum(low, 0), ts.maximum(high, 0)
    scale = ts.where(high == low, 1.0, (high - low) / 255)
    return scale, _rounded(-low / scale, None, dtypes.UINT8)


def in_256_steps(x: Array, axis: int | None = None) -> Array:
    """What is left of `x` once it has been quantised by its range, or by that along an axis."""
    scale, zero = _spanning(ts.min(x, axis=axis, keepdims=True), ts.max(x, axis=axis, keepdims=True))
    return dequantise(quantise(x, scale, zero), scale, zero)


@lowers("MatMulInteger")
def integer_matmul(a: Array, b: Array, a_zero: Array | None = None, b_zero: Array | None = None) -> Array:
    return _centred(a, a_zero, -2) @ _centred(b, b_zero, -1)


@lowers("ConvInteger", rest=windows.conv)
def integer_conv(x: Array, w: Array, x_zero: Array | None = None, w_zero: Array | None = None, **options: Any) -> Array:
    return windows.conv(_centred(x, x_zero, 1), _centred(w, w_zero, 0), **options)


def _requantise(total: Array, factor: Array, scale: Array, zero: Array) -> Array:
    """Sums of products, whose unit is `factor`, in the quantisation of the result."""
    return _rounded(ts.astype(total, np.float32) * (factor / scale.reshape(())), zero.reshape(()), zero.dtype)


@lowers("QLinearMatMul")
def quantised_matmul(
    a: Array, a_scale: Array, a_zero: Array, b: Array, b_scale: Array, b_zero: Array, scale: Array, zero: Array
) -> Array:
    factor = widened(_spread(a_scale, a, -2)) * _spread(b_scale, b, -1)
    return _requantise(integer_matmul(a, b, a_zero, b_zero), factor, scale, zero)


@lowers("QLinearConv", rest=windows.conv)
def quantised_conv(
    x: Array,
    x_scale: Array,
    x_zero: Array,
    w: Array,
    w_scale: Array,
    w_zero: Array,
    scale: Array,
    zero: Array,
    bias: Array | None = None,
    **options: Any,
) -> Array:
    total = integer_conv(x, w, x_zero, w_zero, bias=bias, **options)
    return _requantise(total, x_scale.reshape(()) * _spread(w_scale, x, 1), scale, zero)


@lowers("com.microsoft.QGemm")
def quantised_gemm(
    a: Array,
    a_scale: Array,
    a_zero: Array,
    b: Array,
    b_scale: Array,
    b_zero: Array,
    c: Array | None = None,
    scale: Array | None = None,
    zero: Array | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Array:
    total = plus(integer_matmul(a.mT if transA else a, b.mT if transB else b, a_zero, b_zero), c)
    factor = alpha * a_scale * b_scale
    return total * factor if scale is None or zero is None else _requantise(total, factor, scale, zero)


@lowers("com.microsoft.MatMulIntegerToFloat")
def matmul_to_float(
    a: Array,
    b: Array,
    a_scale: Array,
    b_scale: Array,
    a_zero: Array | None = None,
    b_zero: Array | None = None,
    bias: Array | None = None,
) -> Array:
    total = ts.astype(integer_matmul(a, b, a_zero, b_zero), np.float32)
    return ts.astype(plus(total * (_spread(a_scale, a, -2) * _spread(b_scale, b, -1)), bias), a_scale.dtype)


@lowers("com.microsoft.DynamicQuantizeMatMul")
def dynamic_matmul(a: Array, b: Array, b_scale: Array, b_zero: Array | None = None, bias: Array | None = None) -> Array:
    a, a_scale, a_zero = quantise_dynamically(a)
    return matmul_to_float(a, b, a_scale, b_scale, a_zero, b_zero, bias)


def _codes(packed: Value, bits: int, rows: int) -> Array:
    """The codes in some rows of bytes, lowest first. A weight is read a word at a time."""
    if packed is None or packed.dtype != np.uint8:
        raise ModelError("its packed weights must be given, as uint8")
    if is_weight(packed):
        return Weight.of(packed).unpacked(f"uint{bits}", (rows, packed.size * 8 // bits // rows))
    codes = (on_device(packed)[..., None] >> np.arange(0, 8, bits, dtype=np.uint8)) & (2**bits - 1)
    return codes.reshape((rows, -1))


@lowers("com.microsoft.MatMulNBits", bits=(2, 4, 8), weight_prepacked=(0,))
def matmul_of_few_bits(
    a: Array,
    b: Value,
    scales: Array,
    zeros: Value = None,
    blocks: Array | None = None,
    bias: Array | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
) -> Array:
    """`blocks` gives each of the K rows its block, where they are not in order."""
    count = ceil_div(K, block_size)

    def for_each_row(parameter: Array) -> Array:
        parameter = ts.astype(parameter.reshape((N, -1))[:, :count], np.float32)
        return ts.repeat(parameter, block_size, axis=1)[:, :K] if blocks is None else ts.take(parameter, blocks, axis=1)

    if zeros is None:
        zeros = 2 ** (bits - 1)
    else:
        zeros = for_each_row(_codes(zeros, bits, N) if zeros.dtype == np.uint8 else on_device(zeros))
    weights = (ts.astype(_codes(b, bits, N)[:, :K], np.float32) - zeros) * for_each_row(scales)
    return ts.astype(gemm(widened(a), weights, bias, transB=1), a.dtype)


@lowers("com.microsoft.GatherBlockQuantized", bits=(2, 4, 8))
def gather_of_few_bits(
    data: Value,
    indices: Array,
    scales: Array,
    zeros: Value = None,
    *,
    gather_axis: int = 0,
    quantize_axis: int = 1,
    block_size: int = 128,
    bits: int = 4,
) -> Array:
    """Bytes hold several codes each. uint4 arrives as uint8 too, and is told from them by its count of blocks."""
    block_size, count = block_size or data.shape[quantize_axis], scales.shape[quantize_axis]
    counts = [ceil_div(data.shape[quantize_axis] * each // bits, block_size) for each in (8, bits)]
    if data.dtype == np.uint8 and bits == 4 and counts[0] == counts[1]:
        raise UnsupportedModelError("rows of uint8 or uint4 that fill at most half a block are not supported")
    if data.dtype == np.uint8 and count == counts[0]:
        rows = prod(data.shape[:-1])
        codes = _codes(data, bits, rows).reshape((*data.shape[:-1], -1))
        zeros = ts.asarray(2 ** (bits - 1)) if zeros is None else _codes(zeros, bits, rows)[:, :count]
        zeros = zeros.reshape(scales.shape if zeros.ndim else ())
    else:
        codes, zeros = on_device(data), None if zeros is None else on_device(zeros)
    table, size = dequantise(codes, scales, zeros, axis=quantize_axis, block_size=block_size), codes.shape[gather_axis]
    is_inside = (indices >= -size) & (indices < size)
    after = (1,) * (codes.ndim - 1 - gather_axis % codes.ndim)
    return ts.where(is_inside.reshape((*indices.shape, *after)), ts.take(table, indices, axis=gather_axis), 0)


def _in_floats(function: Callable[..., Array], *values: Array | None, channels_last: int = 0, **options: Any) -> Array:
    """An op on triples of (tensor, scale, zero point), followed by the result's scale and zero point."""
    *inputs, scale, zero = (*values, None) if len(values) % 3 == 1 else values
    tensors = [on_device(x) for x in inputs[::3]]
    floats = [dequantise(x, on_device(s), z) for x, s, z in zip(tensors, inputs[1::3], inputs[2::3], strict=True)]
    if channels_last:
        y = ts.moveaxis(function(ts.moveaxis(floats[0], -1, 1), **options), 1, -1)
    else:
        y = function(*floats, **options)
    return quantise(y, on_device(scale), ts.zeros((), dtype=tensors[0].dtype) if zero is None else zero)


def _softmax(x: Array, *, opset: int, axis: int = -1) -> Array:
    softmax = reductions.softmax if opset >= 13 else partial(reductions.over_trailing_axes, reductions.softmax)
    return softmax(x, axis=axis)


_IN_FLOATS: dict[str, Callable[..., Array]] = {
    "Add": lambda a, b: a + b,
    "Mul": lambda a, b: a * b,
    "Sigmoid": lambda x: ts.nn.sigmoid(x),
    "LeakyRelu": activations.leaky_relu,
    "Softmax": _softmax,
    "AveragePool": windows.average_pool,
    "GlobalAveragePool": windows.global_average_pool,
}
for _kind, _function in _IN_FLOATS.items():
    lowers(f"com.microsoft.QLinear{_kind}", rest=_function)(partial(_in_floats, _function))


@lowers("com.microsoft.QLinearConcat")
def quantised_concat(scale: Array, zero: Array, *inputs: Array, axis: int) -> Array:
    return _in_floats(lambda *floats: ts.concat(floats, axis=axis), *inputs, scale, zero)
