"""The number types that NumPy lacks. Nothing computes in them, but weights stored in them are widened.

They are decoded here because what `onnx.numpy_helper` gives for them depends on its version: before 1.19 it is
their bits, or even uninitialised memory.
"""

from math import lcm
from typing import NamedTuple

import numpy as np

from twinshade.importers.files import optional_import
from twinshade.shared.dtypes import FLOAT32, INT8, UINT8, DType, HostArray


class Narrow(NamedTuple):
    name: str  # in ml_dtypes
    bits: int
    wider: DType = FLOAT32

    def widen(self, raw: bytes | memoryview, count: int) -> HostArray:
        """The first `count` elements of a stream that starts at the lowest bit of its first byte."""
        codes = np.frombuffer(raw, np.uint8, -(-count * self.bits // 8))
        if self.bits == 6:  # four share three bytes
            codes = np.pad(codes, (0, -codes.size % 3)).reshape(-1, 3) @ np.array([1, 2**8, 2**16], np.uint32)
        if self.bits < 8:
            fields = [codes >> shift & 2**self.bits - 1 for shift in range(0, lcm(self.bits, 8), self.bits)]
            codes = np.stack(fields, -1).astype(np.uint8, copy=False).ravel()
        stored = getattr(optional_import("ml_dtypes", "ml-dtypes", f"reading {self.name} weights"), self.name)
        return codes.view(stored)[:count].astype(self.wider)


WIDENED = {  # by their numbers in TensorProto.DataType, where an older onnx lacks the later ones
    16: Narrow("bfloat16", 16),
    17: Narrow("float8_e4m3fn", 8),
    18: Narrow("float8_e4m3fnuz", 8),
    19: Narrow("float8_e5m2", 8),
    20: Narrow("float8_e5m2fnuz", 8),
    21: Narrow("uint4", 4, UINT8),
    22: Narrow("int4", 4, INT8),
    23: Narrow("float4_e2m1fn", 4),
    24: Narrow("float8_e8m0fnu", 8),
    25: Narrow("uint2", 2, UINT8),
    26: Narrow("int2", 2, INT8),
    27: Narrow("float6_e2m3fn", 6),
    28: Narrow("float6_e3m2fn", 6),
}
