"""Changes of element type."""

import numpy as np

import twinshade as ts
from twinshade.importers.onnx.lowering import Tensor, lowers, namespace
from twinshade.importers.onnx.tensors import DTYPES
from twinshade.importers.values import Value, is_known, is_too_wide, on_device
from twinshade.shared import dtypes
from twinshade.shared.dtypes import DType
from twinshade.shared.errors import UnsupportedModelError


def convert(x: Value, dtype: DType) -> Value:
    if x.dtype == dtype:
        return x
    return x.astype(dtype) if namespace(x) is np else ts.astype(on_device(x), dtype)


@lowers("Cast")
def cast(x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    """The other attributes concern 8-bit floats alone."""
    if x.dtype == np.uint32 and DTYPES[to] == np.int64 and namespace(x) is ts:
        raise UnsupportedModelError("Cast from uint32 to int64 is not supported: the device's int64 has 32 bits")
    return convert(x, DTYPES[to])


@lowers("CastLike")
def cast_like(x: Value, like: Value, *, saturate: int = 1, round_mode: str = "up") -> Value:
    if is_too_wide(x) and not is_known(like) and like.dtype == dtypes.canonical(x.dtype):
        return x  # on the device, 32 bits may stand for 64
    return convert(x, like.dtype)


@lowers("BitCast")
def bit_cast(x: Tensor, *, to: int) -> Tensor:
    if DTYPES[to].itemsize == 8 and not is_known(x):
        raise UnsupportedModelError("BitCast of 64 bits is not supported: the device's numbers have 32")
    return x.view(DTYPES[to])


def widened(x: Tensor) -> Tensor:
    return convert(x, dtypes.FLOAT32) if x.dtype == np.float16 else x
