"""How a contraction is cut among workgroups and threads, and the choice of that from its sizes."""

from collections.abc import Iterator
from dataclasses import dataclass

from twinshade.backends.webgpu.capabilities import Capabilities
from twinshade.shared.contract.lanes import Matrices
from twinshade.shared.shapes import ceil_div, power_of_two


@dataclass(frozen=True)
class Tiling:
    tile: tuple[int, int]  # rows and columns of sums per thread
    tiles: tuple[int, int]  # tiles down and across a workgroup

    @property
    def block(self) -> tuple[int, int]:
        return self.tile[0] * self.tiles[0], self.tile[1] * self.tiles[1]

    @property
    def threads(self) -> int:
        return self.tiles[0] * self.tiles[1]


@dataclass(frozen=True)
class Direct(Tiling):
    team: int = 1  # threads that split k for each tile

    @property
    def threads(self) -> int:
        return super().threads * self.team

    @property
    def shared_bytes(self) -> int:
        return 0 if self.team == 1 else 4 * self.tile[0] * self.tile[1] * self.threads

    def __str__(self) -> str:
        return "direct {}x{} by {}x{}, team of {}".format(*self.block, *self.tile, self.team)


@dataclass(frozen=True)
class Staged(Tiling):
    depth: int = 16  # values of k in a slab
    pages: int = 1  # slabs held at once; two save a barrier

    @property
    def shared_bytes(self) -> int:
        return 4 * self.depth * self.pages * (sum(self.block) + 4)

    def __str__(self) -> str:
        return "staged {}x{}x{} by {}x{}".format(*self.block, self.depth, *self.tile)


def choose(matrices: Matrices, capabilities: Capabilities) -> Direct | Staged:
    """The first choice that the device has room for."""
    choices = _for_hardware(matrices) if capabilities.hardware else _for_software(matrices)
    return next(
        tiling
        for tiling in choices
        if tiling.shared_bytes <= capabilities.workgroup_bytes and tiling.threads <= capabilities.workgroup_threads
    )


def _for_hardware(matrices: Matrices) -> Iterator[Direct | Staged]:
    """Fitted to a sweep of 40 tilings over the layers of ResNet-50, MobileNetV2 and MiniLM on an H200."""
    m, n, k = matrices.m, matrices.n, matrices.k
    outputs = matrices.batch * m * n
    if outputs >= 2**20 and m >= 64:
        if k <= 32 and matrices.runs_across_k(1):  # too shallow to pay for staging
            yield Direct((8, 4), (16, 8)) if n > 16 else Direct((4, 4), (32, 4))
        if n <= 32:
            yield Staged((4, 4), (16, 8), pages=2) if n > 16 else Staged((4, 4), (32, 4))
        if matrices.batch * ceil_div(m, 128) * ceil_div(n, 64) >= 180 and m > 64:
            yield Staged((8, 8), (16, 8))  # 39.6 TFLOP/s at 4096³
    if outputs * k >= 2**29 and outputs >= 2**19 and min(m, n) >= 48:
        yield Staged((8, 4), (8, 16), pages=2)
        yield Staged((8, 4), (8, 16))
    # Too few tiles to fill the device, so teams split k until there are about 2¹⁷ threads.
    height = min(m, 4)
    tiles = matrices.batch * ceil_div(m, height) * ceil_div(n, 4)
    team = max(1, min(32, power_of_two(2**17 // tiles + 1) // 2, power_of_two(k // 8)))
    while True:
        across = min(8 if team <= 8 else 4, power_of_two(ceil_div(n, 4)))
        down = min((256 if team > 2 else 128) // (team * across), power_of_two(ceil_div(m, height)))
        yield Direct((height, 4), (down, across), team)
        team //= 2


def _for_software(matrices: Matrices) -> Iterator[Direct | Staged]:
    """On lavapipe loads cost far more than products, so the largest tile wins, but takes seconds to compile."""
    work = matrices.kernel.work
    height, width = (16, 16) if work >= 2**27 else (8, 8) if work >= 2**22 else (4, 4) if work >= 2**18 else (1, 4)
    height, width = min(height, matrices.m), min(width, power_of_two(max(matrices.n, 4)))
    across = min(8, power_of_two(ceil_div(matrices.n, width)))
    yield Direct((height, width), (max(8 // across, 2), across))
