"""What several families of kernels share: JavaScript's numbers, data formats, gradients and checks."""

import math
from collections.abc import Callable

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.shared.dtypes import DType
from twinshade.shared.errors import ArgumentError, DTypeError, ShapeError


def stored(number: float, dtype: DType) -> float:
    """A number as a typed array of `dtype` would hold it. An integer is truncated, and is 0 if not finite."""
    if dtype.kind in "iu":
        return int(number) if math.isfinite(number) else 0
    return bool(number) if dtype.kind == "b" else number


def pull_back(forward: Callable[[Array], Array], x: Array, dy: Array) -> Array:
    """The gradient at `x`, given the gradient at `forward(x)`. The forward result stays lazy."""
    y, pullback = ts.vjp(forward, ts.astype(x, ts.float32))
    if y.shape != dy.shape:
        raise ShapeError(f"dy has shape {dy.shape}; give it the shape of the forward result, {y.shape}")
    gradient: Array = pullback(ts.astype(dy, y.dtype))[0]
    return gradient


def check_rank(rank: int, **arrays: Array) -> None:
    for name, x in arrays.items():
        if x.ndim != rank:
            raise ShapeError(f"{name} has shape {x.shape}; give it rank {rank}")


def check_integers(**arrays: Array) -> None:
    for name, x in arrays.items():
        if x.dtype.kind not in "iu":
            raise DTypeError(f"{name} has dtype {x.dtype}; give int32")


def require(condition: Array, message: str) -> None:
    """Check values on the device. This reads back, so it is for kernels that must do so anyway."""
    if not ts.all(condition):
        raise ArgumentError(message)


def check_range(noun: str, indices: Array, count: int) -> None:
    require((indices >= 0) & (indices < count), f"{noun} is out of range; keep it from 0 to {count - 1}")


def check_sorted(name: str, vector: Array) -> None:
    require(vector >= ts.pad(vector, (1, 0))[:-1], f"{name} falls or is negative; give it sorted, from 0 up")
