"""Picks a schedule for each kernel."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any

from twinshade.backends.common.target import ShaderTarget
from twinshade.backends.webgl.schedules import choices, contractions, kinds, maps, windows
from twinshade.shared.contract.kernel import Kernel
from twinshade.shared.contract.plan import Generated, Reduction, Storage
from twinshade.shared.dtypes import DType

from .capabilities import Capabilities

_WRITERS: dict[type, Callable[[Kernel, bool, Capabilities, Any], Generated]] = {
    kinds.Texels: maps.generate,
    kinds.Windows: windows.generate,
    kinds.Products: contractions.generate,
}


@dataclass(frozen=True)
class WebGLTarget(ShaderTarget):
    capabilities: Capabilities = Capabilities()  # noqa: RUF009  (it is frozen)
    backend = "webgl"

    def storage(self, dtype: DType, quads: int) -> Storage:
        return self.capabilities.storage(dtype, quads)

    def chunk(self, reduction: Reduction) -> int:
        return choices.chunk(reduction, self.capabilities)

    def suitable(self, kernel: Kernel) -> Iterator[Hashable]:
        return choices.suitable(kernel, self.capabilities)

    def write(self, kernel: Kernel, once: bool, schedule: Hashable) -> Generated:
        drawn = _WRITERS[type(schedule)](kernel, once, self.capabilities, schedule)
        return maps.copied_back(kernel, drawn, once, self.capabilities) if kernel.aliases else drawn
