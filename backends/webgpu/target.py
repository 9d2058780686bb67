"""Picks a schedule for each kernel."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from twinshade.backends.common.target import ShaderTarget
from twinshade.backends.webgpu.schedules import (
    butterflies,
    choices,
    contractions,
    kinds,
    maps,
    pixels,
    reductions,
    scans,
    scatters,
    sorts,
    streams,
)
from twinshade.shared.contract.kernel import Kernel
from twinshade.shared.contract.plan import Generated, Reduction, Storage, bucket
from twinshade.shared.definitions.op import Definition
from twinshade.shared.dtypes import UINT32, DType
from twinshade.shared.errors import LimitError
from twinshade.shared.shapes import ceil_div

from .capabilities import Capabilities
from .wgsl import WGSL

MAX_WINDOWS = 4

_WRITERS: dict[type, Callable[[WGSL, Any], Generated]] = {
    kinds.Quads: maps.per_quad,
    kinds.Strips: maps.strips,
    kinds.ShortRows: pixels.generate,
    kinds.Teams: reductions.teams,
    kinds.StagedTeams: reductions.teams,
    kinds.Rows: reductions.rows,
    kinds.Direct: contractions.generate,
    kinds.Staged: contractions.generate,
    kinds.StreamTiles: streams.generate,
    kinds.StreamRows: streams.generate,
    kinds.ScanBlocks: scans.generate,
    kinds.Bitonic: sorts.bitonic,
    kinds.Radix: sorts.radix,
    kinds.Atomics: scatters.generate,
    kinds.Butterflies: butterflies.generate,
}


@dataclass(frozen=True)
class WebGPUTarget(ShaderTarget):
    capabilities: Capabilities = Capabilities()  # noqa: RUF009  (it is frozen)
    backend = "webgpu"
    fuses_rows = has_plain_scratch = True

    @property
    def tiles_wide(self) -> bool:
        return self.capabilities.wide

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

    def offers(self, composite: Definition) -> bool:
        return choices.offers(composite, self.capabilities)

    def chunk(self, reduction: Reduction) -> int:
        return choices.chunk(reduction, self.capabilities)

    def suitable(self, kernel: Kernel) -> Iterator[Hashable]:
        return choices.suitable(kernel, self.capabilities)

    def write(self, kernel: Kernel, once: bool, schedule: Hashable) -> Generated:
        return _WRITERS[type(schedule)](WGSL(kernel, once, self.capabilities), schedule)
