"""What the schedules may know about a device."""

from dataclasses import dataclass

from twinshade.shared.dtypes import DType
from twinshade.shared.shapes import ceil_div


@dataclass(frozen=True)
class Capabilities:
    """The defaults are those that the WebGPU standard guarantees, on hardware."""

    hardware: bool = True
    buffer_bytes: int = 2**28
    binding_bytes: int = 2**27  # a power of two; a larger buffer is bound as several windows
    bindings: int = 8
    workgroup_bytes: int = 2**14
    workgroup_threads: int = 256
    grid_side: int = 65535
    half: bool = False  # whether shaders may compute in float16
    wide: bool = False  # whether they have types of 64 bits
    subgroups: bool = False
    loses_nan: bool = True  # whether `exp` may, as on the software driver that a browser falls back to

    def windows(self, dtype: DType, quads: int) -> int:
        return max(ceil_div(quads * 4 * dtype.itemsize, self.binding_bytes), 1)
