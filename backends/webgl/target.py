"""Picks a schedule for each kernel."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from twinshade.backends.webgl.schedules import choices, contractions, kinds, maps, windows
from twinshade.shared.contract.kernel import Kernel
from twinshade.shared.contract.plan import Generated, Reduction, Storage, Target
from twinshade.shared.dtypes import DType

from .capabilities import Capabilities

_WRITERS: dict[type, Callable[[Kernel, bool, Capabilities, Any], Generated]] = {
    kinds.Texels: maps.generate,
    kinds.Windows: windows.generate,
    kinds.Products: contractions.generate,
}


@dataclass(frozen=True)
class WebGLTarget(Target):
    capabilities: Capabilities = Capabilities()  # noqa: RUF009  (it is frozen)
    backend = "webgl"

    def storage(self, dtype: DType, quads: int) -> Storage:
        return self.capabilities.storage(dtype, quads)

    def chunk(self, reduction: Reduction) -> int:
        return choices.chunk(reduction, self.capabilities)

    def schedules(self, kernel: Kernel) -> Sequence[Hashable]:
        return list(dict.fromkeys(choices.suitable(kernel, self.capabilities)))

    def generate(self, kernel: Kernel, once: bool, schedule: Hashable = None) -> Generated:
        return _generate(self.capabilities, kernel, once, schedule)


@lru_cache(maxsize=256)
def _generate(capabilities: Capabilities, kernel: Kernel, once: bool, schedule: Hashable) -> Generated:
    schedule = schedule or next(choices.suitable(kernel, capabilities))
    drawn = _WRITERS[type(schedule)](kernel, once, capabilities, schedule)
    return maps.copied_back(kernel, drawn, once, capabilities) if kernel.aliases else drawn
