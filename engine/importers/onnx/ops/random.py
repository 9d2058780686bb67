"""Ops that draw random numbers."""

from typing import Any

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.draws import next_key
from twinshade.importers.onnx.lowering import Ints, Number, lowers
from twinshade.importers.onnx.tensors import DTYPES
from twinshade.importers.values import Value, on_device


@lowers("RandomUniform")
def random_uniform(
    *,
    shape: Ints,
    dtype: int = 1,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
) -> Array:
    return ts.random.uniform(next_key(seed), shape, low, high, dtype=DTYPES[dtype])


@lowers("RandomNormal")
def random_normal(
    *,
    shape: Ints,
    dtype: int = 1,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Array:
    return ts.random.normal(next_key(seed), shape, mean, scale, dtype=DTYPES[dtype])


@lowers("RandomUniformLike", rest=random_uniform)
def random_uniform_like(x: Value, *, dtype: int = 0, **options: Any) -> Array:
    return ts.astype(random_uniform(shape=x.shape, **options), DTYPES.get(dtype, x.dtype))


@lowers("RandomNormalLike", rest=random_normal)
def random_normal_like(x: Value, *, dtype: int = 0, **options: Any) -> Array:
    return ts.astype(random_normal(shape=x.shape, **options), DTYPES.get(dtype, x.dtype))


@lowers("Bernoulli")
def bernoulli(p: Array, *, dtype: int = 0, seed: float | None = None) -> Array:
    """The schema's body gives 1 with the opposite probability to the one that its text states."""
    return ts.astype(ts.random.bernoulli(next_key(seed), p), DTYPES.get(dtype, p.dtype))


@lowers("Multinomial")
def multinomial(logits: Array, *, dtype: int = 6, sample_size: int = 1, seed: float | None = None) -> Array:
    return ts.random.categorical(next_key(seed), logits[:, None], shape=(len(logits), sample_size))


@lowers("Dropout")
def dropout(x: Value, ratio: Value = 0.5, training: Number = False, *, seed: int | None = None) -> tuple[Value, Array]:
    if not training:
        return x, ts.ones(x.shape, dtype=bool)
    share = 1 - ts.astype(on_device(ratio), np.float32)
    kept = ts.random.uniform(next_key(seed), x.shape) < share
    return ts.astype(ts.where(kept, on_device(x) / share, 0), x.dtype), kept
