"""The schedules, as values. `choices` lists those that suit a kernel, and the other modules write them out."""

from dataclasses import dataclass
from math import prod

from twinshade.shared.shapes import round_up


class Schedule:
    """How a kernel's work is cut among workgroups of `threads`."""

    @property
    def threads(self) -> int:
        raise NotImplementedError

    @property
    def shared_bytes(self) -> int:
        """Of workgroup memory, where that does not depend on the kernel."""
        return 0


@dataclass(frozen=True)
class Simple(Schedule):
    size: int  # of a workgroup

    @property
    def threads(self) -> int:
        return self.size


@dataclass(frozen=True)
class Quads(Simple):
    """A thread for each output quad. Workgroups take turns among equal `slices` of the output."""

    slices: int = 1


@dataclass(frozen=True)
class Strips(Simple):
    """A thread for `count` output quads that are neighbours along an outer `axis`."""

    axis: int
    count: int


@dataclass(frozen=True)
class ShortRows(Simple):
    """A thread for two whole rows, where rows straddle quads and their elements share most of their work."""


@dataclass(frozen=True)
class Teams(Simple):
    """A `team` of threads shares the reductions of `span` output quads. A member takes `run` terms at a turn."""

    team: int
    span: int
    run: int
    shuffles: bool = False  # whether neighbours merge within their subgroups


@dataclass(frozen=True)
class StagedTeams(Teams):
    """The same, where a vector that all the teams read passes through workgroup memory."""


@dataclass(frozen=True)
class Rows(Simple):
    """A `team` of threads for each row. Up to `held` quads of it stay in a member's registers."""

    team: int
    held: int
    shuffles: bool = False


@dataclass(frozen=True)
class Tiling(Schedule):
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
    """A contraction that reads both factors straight from memory."""

    team: int = 1  # threads that split k for each tile
    run: int = 4  # values of k that one of them takes at a turn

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
    """A contraction that passes both factors through workgroup memory."""

    depth: int = 16  # values of k in a slab
    half: bool = False  # whether it multiplies in float16
    parts: int = 1  # workgroups that take turns at the slabs. If they are several, a second launch adds their sums
    rounds: int = 1  # of a loop over the epilogue, which keeps a long one's program short

    @property
    def shared_bytes(self) -> int:
        return (2 if self.half else 4) * self.depth * (sum(self.block) + 32)

    def __str__(self) -> str:
        return "staged {}x{}x{} by {}x{}".format(*self.block, self.depth, *self.tile) + ", float16" * self.half


@dataclass(frozen=True)
class StreamTiles(Schedule):
    """A streamed product for a block of `queries` and `width` columns, which meets so many `keys` at a turn.

    `parts` workgroups take turns at the keys, and if they are several, a second launch merges their totals.
    """

    queries: int
    keys: int
    width: int
    parts: int = 1
    half: bool = False  # of the second product
    height: int = 4  # queries of one thread

    def staged(self, columns: int) -> Staged:
        return Staged((self.height, columns // 8), (self.queries // self.height, 8))

    @property
    def threads(self) -> int:
        return 8 * self.queries // self.height

    @property
    def shared_bytes(self) -> int:
        values = 64 * (self.width + 16) * (self.width > self.keys)  # or else they go where the keys were
        second = self.staged(self.width).shared_bytes // 2 if self.half else values
        return self.staged(self.keys).shared_bytes + second + 32 * self.queries

    def __str__(self) -> str:
        return f"streamed {self.queries}x{self.keys}x{self.width}" + ", float16" * self.half


@dataclass(frozen=True)
class StreamRows(Simple):
    """A streamed product for one query and `width` columns, with a thread for each key. `parts` is as above."""

    width: int
    parts: int = 1

    @property
    def shared_bytes(self) -> int:
        return 64 * self.size

    def __str__(self) -> str:
        return "streamed rows"


@dataclass(frozen=True)
class ScanBlocks(Simple):
    """A team of threads for each block of a scan. Each has a `run` of terms."""

    run: int


@dataclass(frozen=True)
class Bitonic(Simple):
    """A workgroup sorts whole rows, in so many `slots` of its memory."""

    slots: int

    @property
    def shared_bytes(self) -> int:
        return 8 * self.slots


@dataclass(frozen=True)
class Radix(Schedule):
    """A pass over the rows for each byte of the keys. A row is cut into `blocks`, one for each workgroup."""

    blocks: int

    @property
    def threads(self) -> int:
        return 256  # one for each value of a byte


@dataclass(frozen=True)
class Atomics(Simple):
    """A scatter in which each thread takes `turns` quads of terms. A workgroup may tally them in `private` first."""

    turns: int
    private: bool


@dataclass(frozen=True)
class Butterflies(Simple):
    """A workgroup transforms so many whole `signals`, in a stage for each of `radices`."""

    signals: int
    radices: tuple[int, ...]

    @property
    def shared_bytes(self) -> int:
        return 4 * round_up(self.signals * prod(self.radices), 32) * (len(self.radices) > 1)
