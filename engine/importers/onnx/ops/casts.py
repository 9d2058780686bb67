"""Changes of element type."""

import numpy as np

import twinshade as ts
from twinshade.importers.arithmetic import convert, namespace
from twinshade.importers.onnx.lowering import Tensor, lowers
from twinshade.importers.onnx.tensors import DTYPES
from twinshade.importers.positions import keep_on_host
from twinshade.importers.values import Value, is_known, is_too_wide
from twinshade.importers.widths import device_dtype, is_exact
from twinshade.shared import dtypes
from twinshade.shared.errors import UnsupportedModelError


@lowers("Cast")
def cast(x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    """The other attributes concern 8-bit floats alone."""
    if x.dtype == np.uint32 and DTYPES[to] == np.int64 and namespace(x) is ts and not is_exact.get():
        raise UnsupportedModelError("Cast from uint32 to int64 needs 64 bits; load with precision='exact'")
    if DTYPES[to] == np.float64 and not is_exact.get():
        keep_on_host(x)
    return convert(x, DTYPES[to])


@lowers("CastLike")
def cast_like(x: Value, like: Value, *, saturate: int = 1, round_mode: str = "up") -> Value:
    if is_too_wide(x) and not is_known(like) and like.dtype == dtypes.canonical(x.dtype):
        return x  # on the device, 32 bits may stand for 64
    return convert(x, like.dtype)


@lowers("BitCast")
def bit_cast(x: Tensor, *, to: int) -> Tensor:
    if DTYPES[to].itemsize == 8 and not is_known(x) and not is_exact.get():
        raise UnsupportedModelError(
            "BitCast of 64 bits is not supported, unless the model is loaded with precision='exact'"
        )
    return x.view(DTYPES[to] if is_known(x) else device_dtype(DTYPES[to]))


def widened(x: Tensor) -> Tensor:
    return convert(x, dtypes.FLOAT32) if x.dtype == np.float16 else x
