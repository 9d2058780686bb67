"""Ops that draw random numbers."""

from typing import Any

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.draws import next_key
from twinshade.importers.onnx.lowering import Ints, Number, lowers
from twinshade.importers.onnx.tensors import DTYPES
from twinshade.importers.values import Value, on_device
from twinshade.importers.widths import device_dtype


def _key(*inputs: Value, seed: float | None = None) -> Array:
    return next_key(seed)


@lowers("RandomUniform", prelude=_key)
def random_uniform(
    key: Array,
    *,
    shape: Ints,
    dtype: int = 1,
    low: float = 0.0,
    high: float = 1.0,
) -> Array:
    return ts.random.uniform(key, shape, low, high, dtype=device_dtype(DTYPES[dtype]))


@lowers("RandomNormal", prelude=_key)
def random_normal(
    key: Array,
    *,
    shape: Ints,
    dtype: int = 1,
    mean: float = 0.0,
    scale: float = 1.0,
) -> Array:
    return ts.random.normal(key, shape, mean, scale, dtype=device_dtype(DTYPES[dtype]))


@lowers("RandomUniformLike", rest=random_uniform, prelude=_key)
def random_uniform_like(key: Array, x: Value, *, dtype: int = 0, **options: Any) -> Array:
    return ts.astype(random_uniform(key, shape=x.shape, **options), device_dtype(DTYPES.get(dtype, x.dtype)))


@lowers("RandomNormalLike", rest=random_normal, prelude=_key)
def random_normal_like(key: Array, x: Value, *, dtype: int = 0, **options: Any) -> Array:
    return ts.astype(random_normal(key, shape=x.shape, **options), device_dtype(DTYPES.get(dtype, x.dtype)))


@lowers("Bernoulli", prelude=_key)
def bernoulli(key: Array, p: Array, *, dtype: int = 0) -> Array:
    """The schema's body gives 1 with the opposite probability to the one that its text states."""
    return ts.astype(ts.random.bernoulli(key, p), device_dtype(DTYPES.get(dtype, p.dtype)))


@lowers("Multinomial", prelude=_key)
def multinomial(key: Array, logits: Array, *, dtype: int = 6, sample_size: int = 1) -> Array:
    drawn = ts.random.categorical(key, logits[:, None], shape=(logits.shape[0], sample_size))
    return ts.astype(drawn, device_dtype(DTYPES[dtype]))


@lowers("Dropout")
def dropout(x: Value, ratio: Value = 0.5, training: Number = False, *, seed: int | None = None) -> tuple[Value, Array]:
    if not training:
        return x, ts.ones(x.shape, dtype=bool)
    share = 1 - ts.astype(on_device(ratio), np.float32)
    kept = ts.random.uniform(next_key(seed), x.shape) < share
    return ts.astype(ts.where(kept, on_device(x) / share, 0), x.dtype), kept
