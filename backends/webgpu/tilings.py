"""How a contraction is cut among workgroups and threads, and the choice of that from its sizes."""

from typing import NamedTuple

from twinshade.shared.lanes import Matrices
from twinshade.shared.shapes import ceil_div, power_of_two

from .capabilities import Capabilities


class Direct(NamedTuple):
    tile: tuple[int, int]  # rows and columns of sums per thread
    tiles: tuple[int, int]  # tiles down and across a workgroup
    team: int = 1  # threads that split k for each tile

    @property
    def block(self) -> tuple[int, int]:
        return self.tile[0] * self.tiles[0], self.tile[1] * self.tiles[1]

    @property
    def threads(self) -> int:
        return self.tiles[0] * self.tiles[1] * self.team

    @property
    def shared_bytes(self) -> int:
        return 0 if self.team == 1 else 4 * self.tile[0] * self.tile[1] * self.threads

    def __str__(self) -> str:
        return "direct {}x{} by {}x{}, team of {}".format(*self.block, *self.tile, self.team)


class Staged(NamedTuple):
    tile: tuple[int, int]
    tiles: tuple[int, int]
    depth: int = 16  # values of k in a slab
    pages: int = 1  # slabs held at once; two save a barrier

    @property
    def block(self) -> tuple[int, int]:
        return self.tile[0] * self.tiles[0], self.tile[1] * self.tiles[1]

    @property
    def threads(self) -> int:
        return self.tiles[0] * self.tiles[1]

    @property
    def shared_bytes(self) -> int:
        return 4 * self.depth * self.pages * (sum(self.block) + 4)

    def __str__(self) -> str:
        return "staged {}x{}x{} by {}x{}".format(*self.block, self.depth, *self.tile)


def choose(matrices: Matrices, capabilities: Capabilities) -> Direct | Staged:
    m, n, k = matrices.m, matrices.n, matrices.k
    if not capabilities.hardware:
        if matrices.kernel.work < 2**18:
            return Direct((1, 4), (4, 4))
        return Direct((min(8, power_of_two(ceil_div(m, 8))), min(16, power_of_two(max(n, 4)))), (8, 1))
    if matrices.batch * ceil_div(m, 64) * ceil_div(n, 64) >= 200:
        return Staged((8, 8), (8, 16)) if n >= 128 else Staged((8, 4), (8, 16))
    return Direct((min(4, m), 4), (min(4, ceil_div(m, 4)), 4), min(16, power_of_two(ceil_div(k, 16))))
