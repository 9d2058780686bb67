"""Fourier transforms. PyTorch's `scaling` is 0 for none, 1 for the root of the size, and 2 for the size."""

from collections.abc import Sequence

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.pytorch.lowering import lowers

_FORWARD, _INVERSE = ("backward", "ortho", "forward"), ("forward", "ortho", "backward")


@lowers("_fft_c2c")
def transform(x: Array, dims: Sequence[int], scaling: int, forward: bool) -> Array:
    if not dims:
        return x
    return ts.fft.fftn(x, None, dims, _FORWARD[scaling]) if forward else ts.fft.ifftn(x, None, dims, _INVERSE[scaling])


@lowers("_fft_r2c")
def from_real(x: Array, dims: Sequence[int], scaling: int, one_sided: bool) -> Array:
    return (ts.fft.rfftn if one_sided else ts.fft.fftn)(x, None, dims, _FORWARD[scaling])


@lowers("_fft_c2r")
def to_real(x: Array, dims: Sequence[int], scaling: int, last_size: int) -> Array:
    return ts.fft.irfftn(x, [*(x.shape[dim] for dim in dims[:-1]), last_size], dims, _INVERSE[scaling])
