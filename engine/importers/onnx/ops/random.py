"""Ops that draw random numbers."""

import zlib
from collections.abc import Sequence
from typing import Any

import twinshade as ts
from twinshade.arrays import Array
from twinshade.importers.onnx.lowering import Ints, Number, lowers
from twinshade.importers.onnx.tensors import DTYPES
from twinshade.importers.values import Value, known
from twinshade.shared.errors import UnsupportedModelError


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


@lowers("Dropout")
def dropout(x: Value, ratio: Value = 0.5, training: Number = False, *, seed: int = 0) -> tuple[Value, Array]:
    if training and (ratio is None or known(ratio).item()):
        raise UnsupportedModelError("Dropout in training mode is not supported; export the model for inference")
    return x, ts.ones(x.shape, dtype=bool)
