"""Picks a schedule for each kernel."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from twinshade.backends.webgpu.capabilities import Capabilities
from twinshade.backends.webgpu.schedules import contractions, maps, pixels, reductions
from twinshade.backends.webgpu.wgsl import WGSL
from twinshade.shared.contract.kernel import Kernel
from twinshade.shared.contract.plan import Generated, Reduction, Storage, Target, bucket
from twinshade.shared.dtypes import UINT32, DType
from twinshade.shared.errors import LimitError
from twinshade.shared.shapes import ceil_div

MAX_WINDOWS = 4


@dataclass(frozen=True)
class WebGPUTarget(Target):
    capabilities: Capabilities = Capabilities()  # noqa: RUF009  (it is frozen)
    backend = "webgpu"
    fuses_rows = True

    def storage(self, dtype: DType, quads: int) -> Storage:
        """Buffers have no type, so all are counted in 16-byte units and any can be reused for any other."""
        units = ceil_div(quads * dtype.itemsize, 4)
        limit = min(self.capabilities.buffer_bytes, MAX_WINDOWS * self.capabilities.binding_bytes) // 16
        if units > limit:
            raise LimitError(
                f"{units * 16:,} bytes are more than the {limit * 16:,} that this webgpu device allows an array"
            )
        return Storage(UINT32, 1, min(bucket(units), limit))

    def can_bind(self, arrays: Iterable[tuple[DType, int]]) -> bool:
        windows = (self.capabilities.windows(dtype, ceil_div(size, 4)) for dtype, size in arrays)
        return sum(windows) <= self.capabilities.bindings

    def chunk(self, reduction: Reduction) -> int:
        """Threads share a reduction within a workgroup, so only long ones with few outputs are split."""
        outputs, extent, is_contraction, is_contiguous = reduction
        whole = 2**15 if is_contraction else 2**16 if self.capabilities.hardware else 2**13
        enough = 2**16 if is_contraction else 2**7 if is_contiguous else 2**13
        if not self.capabilities.hardware or outputs >= enough or extent <= 2**13:
            return whole
        return 2**12 if is_contiguous else 2**10

    def generate(self, kernel: Kernel, once: bool) -> Generated:
        return _generate(self.capabilities, kernel, once)


@lru_cache(maxsize=256)
def _generate(capabilities: Capabilities, kernel: Kernel, once: bool) -> Generated:
    program = WGSL(kernel, once, capabilities)
    if kernel.factors:
        return contractions.generate(program)
    if kernel.is_row:
        return reductions.rows(program)
    if (team := reductions.team_size(kernel, capabilities)) > 1:
        return reductions.cooperative(program, team)
    if capabilities.hardware and pixels.suits(kernel):
        return pixels.generate(program)
    return maps.generate(program)
