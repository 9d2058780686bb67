"""Kernels that gather, scatter, count, search and sort."""

import twinshade as ts
from twinshade.arrays import Array
from twinshade.tfjs.signatures import Kernels


def gather(x: Array, indices: Array, *, axis: int = 0, batch_dims: int = 0) -> Array:
    return ts.take(x, indices, axis=axis)


KERNELS: Kernels = {
    "GatherV2": gather,
}
