"""Ops that make a tensor from a few numbers."""

import zlib
from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.arrays import Array
from twinshade.importers.onnx.lowering import Ints, Number, Tensor, lowers, namespace
from twinshade.importers.onnx.ops.movement import along, expand
from twinshade.importers.onnx.tensors import DTYPES
from twinshade.importers.program import Value, known
from twinshade.shared.dtypes import HostArray
from twinshade.shared.shapes import ceil_div, normal_axis


@lowers("ConstantOfShape")
def constant_of_shape(shape: Ints, *, value: HostArray | None = None) -> Tensor:
    return expand(np.zeros((), np.float32) if value is None else value.reshape(()), shape)


@lowers("Range")
def arange(start: Value, limit: Number, delta: Number, *, stash_type: int = 1) -> Tensor:
    first, dtype = known(start).item(), start.dtype
    count = max(ceil((limit - first) / delta) if dtype.kind == "f" else ceil_div(limit - first, delta), 0)
    xp = namespace(shape=[count])
    return xp.astype(first + xp.arange(count) * delta, dtype)


@lowers("EyeLike")
def eye_like(x: Value, *, dtype: int = 0, k: int = 0) -> Array:
    rows, columns = x.shape
    return ts.eye(rows, columns, k=k, dtype=DTYPES.get(dtype, x.dtype))


@lowers("OneHot")
def one_hot(indices: Array, depth: Number, values: Array, *, axis: int = -1) -> Array:
    axis, depth = normal_axis("OneHot", axis, indices.ndim + 1), int(depth)
    indices = ts.expand_dims(ts.astype(indices, np.int32), axis=axis)
    chosen = ts.where(indices < 0, indices + depth, indices) == along(ts.arange(depth), axis, indices.ndim)
    return ts.where(chosen, values[1], values[0])


def _key(seed: float | None, outputs: Sequence[str]) -> Any:
    """A step is pure, so a node draws the same numbers at every run: by its seed, or else by its output's name."""
    return ts.random.key(zlib.crc32((outputs[0] if seed is None else repr(seed)).encode()))


@lowers("RandomUniform")
def random_uniform(
    *,
    shape: Ints,
    dtype: int = 1,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
    outputs: Sequence[str],
) -> Array:
    return ts.random.uniform(_key(seed, outputs), shape, low, high, dtype=DTYPES[dtype])


@lowers("RandomNormal")
def random_normal(
    *,
    shape: Ints,
    dtype: int = 1,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
    outputs: Sequence[str],
) -> Array:
    return ts.random.normal(_key(seed, outputs), shape, mean, scale, dtype=DTYPES[dtype])


@lowers("RandomUniformLike", rest=random_uniform)
def random_uniform_like(x: Value, *, dtype: int = 0, outputs: Sequence[str], **options: Any) -> Array:
    return ts.astype(random_uniform(shape=x.shape, outputs=outputs, **options), DTYPES.get(dtype, x.dtype))


@lowers("RandomNormalLike", rest=random_normal)
def random_normal_like(x: Value, *, dtype: int = 0, outputs: Sequence[str], **options: Any) -> Array:
    return ts.astype(random_normal(shape=x.shape, outputs=outputs, **options), DTYPES.get(dtype, x.dtype))


@lowers("Bernoulli")
def bernoulli(p: Array, *, dtype: int = 0, seed: float | None = None, outputs: Sequence[str]) -> Array:
    """The schema's body gives 1 with the opposite probability to the one that its text states."""
    return ts.astype(ts.random.bernoulli(_key(seed, outputs), p), DTYPES.get(dtype, p.dtype))


@lowers("Multinomial")
def multinomial(
    logits: Array, *, dtype: int = 6, sample_size: int = 1, seed: float | None = None, outputs: Sequence[str]
) -> Array:
    return ts.random.categorical(_key(seed, outputs), logits[:, None], shape=(len(logits), sample_size))
