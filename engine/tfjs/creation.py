"""Kernels that make arrays."""

import math
from typing import Literal

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.shared import dtypes
from twinshade.shared.errors import ArgumentError
from twinshade.tfjs.conventions import check_rank, stored
from twinshade.tfjs.signatures import DTypeName, Kernels


def fill(*, shape: list[int], value: float, dtype: DTypeName | None = None) -> Array:
    wanted = dtypes.canonical(dtype or ("bool" if isinstance(value, bool) else "float32"))
    return ts.full(shape, stored(value, wanted), dtype=wanted)


def range_(*, start: float, stop: float, step: float = 1, dtype: Literal["float32", "int32"] = "float32") -> Array:
    """With a step of 1 it counts towards `stop`, up or down."""
    if step == 0 or not math.isfinite(start + stop + step):
        raise ArgumentError(f"cannot count from {start} to {stop} by {step}; give finite numbers and a nonzero step")
    count = math.ceil((stop - start) / step)
    if count < 0 and step == 1:
        count, step = -count, -1
    wanted = dtypes.canonical(dtype)
    return ts.arange(max(count, 0), dtype=wanted) * stored(step, wanted) + stored(start, wanted)


def lin_space(*, start: float, stop: float, num: int) -> Array:
    return ts.linspace(start, stop, num)


def one_hot(
    indices: Array, *, depth: int, on_value: float = 1, off_value: float = 0, dtype: DTypeName = "int32"
) -> Array:
    on, off = (stored(value, dtypes.canonical(dtype)) for value in (on_value, off_value))
    return ts.nn.one_hot(indices, depth, on_value=on, off_value=off, dtype=dtype)


def diag(x: Array) -> Array:
    square = ts.where(ts.eye(x.size, dtype=ts.bool), ts.reshape(x, (x.size,)), ts.zeros((), dtype=x.dtype))
    return ts.reshape(square, x.shape + x.shape)


def multinomial(logits: Array, *, num_samples: int, seed: float, normalized: bool = False) -> Array:
    """The samples depend on `seed` alone, but are not those of TF.js, whose backends differ among themselves."""
    check_rank(2, logits=logits)
    key = ts.random.key(int(np.float64(seed).view(np.uint64)))  # TF.js's seeds are often fractions
    rows = (ts.log(logits) if normalized else logits)[:, None]
    return ts.random.categorical(key, rows, shape=(len(logits), num_samples))


KERNELS: Kernels = {
    "Diag": diag,
    "Fill": fill,
    "LinSpace": lin_space,
    "Multinomial": multinomial,
    "OneHot": one_hot,
    "OnesLike": lambda x: ts.ones_like(x),
    "Range": range_,
    "ZerosLike": lambda x: ts.zeros_like(x),
}
