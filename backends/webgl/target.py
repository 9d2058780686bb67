"""Picks a schedule for each kernel."""

from dataclasses import dataclass
from functools import lru_cache

from twinshade.backends.webgl.capabilities import Capabilities
from twinshade.backends.webgl.schedules.contractions import contraction
from twinshade.backends.webgl.schedules.maps import per_texel
from twinshade.shared.contract.kernel import Kernel
from twinshade.shared.contract.plan import Generated, Reduction, Storage, Target
from twinshade.shared.dtypes import DType


@dataclass(frozen=True)
class WebGLTarget(Target):
    capabilities: Capabilities = Capabilities()  # noqa: RUF009  (it is frozen)
    backend = "webgl"

    def storage(self, dtype: DType, quads: int) -> Storage:
        return self.capabilities.storage(dtype, quads)

    def chunk(self, reduction: Reduction) -> int:
        """Fragments cannot cooperate, so a long reduction with few outputs takes several passes."""
        outputs, extent, is_contraction, _ = reduction
        if is_contraction:
            return 2**9 if outputs <= 2**10 and extent > 2**12 else 2**14
        busy = 2**14 if self.capabilities.hardware else 2**6
        return 2**7 if outputs < busy else 2**11

    def generate(self, kernel: Kernel, once: bool) -> Generated:
        return _generate(self.capabilities, kernel, once)


@lru_cache(maxsize=256)
def _generate(capabilities: Capabilities, kernel: Kernel, once: bool) -> Generated:
    return (contraction if kernel.factors else per_texel)(kernel, once, capabilities)
