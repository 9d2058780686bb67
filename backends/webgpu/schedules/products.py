"""The schedules that suit a contraction or a streamed product, the default first."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from twinshade.backends.webgpu.capabilities import Capabilities
from twinshade.shared.contract import lanes
from twinshade.shared.contract.lanes import Matrices
from twinshade.shared.dtypes import is_wide
from twinshade.shared.expressions import rewrite
from twinshade.shared.shapes import ceil_div, power_of_two, round_up

from .kinds import Direct, Schedule, Staged, StreamRows, StreamTiles

CORES = 132  # of a large GPU, each of which takes whole workgroups
BUSY_STREAMS = 3 * CORES  # workgroups of a streamed product that run at once
LONG_EPILOGUE = 12  # operations on each result
FEW_QUERIES = 16  # below this, a stream's tiles would be mostly empty
SHORT_STREAM = 2**10  # keys that one workgroup gets through in about the time of a launch
_TILINGS = (((8, 8), (16, 8)), ((8, 4), (8, 16)), ((4, 4), (16, 8)), ((4, 4), (8, 8)), ((4, 4), (32, 4)))
_RIVALS = (((8, 8), (16, 16)), ((8, 8), (8, 8)), ((8, 16), (16, 8)), ((8, 4), (16, 8)))  # for the tuner alone


def contractions(matrices: Matrices, device: Capabilities) -> Iterator[Schedule]:
    if not device.hardware:
        yield from _for_software(matrices)
        return
    m, n, k = matrices.m, matrices.n, matrices.k
    outputs = matrices.batch * m * n
    if outputs >= 2**20 and m >= 64 and k <= 32 and matrices.runs_across_k(1):  # too shallow to pay for staging
        yield Direct((8, 4), (16, 8)) if n > 16 else Direct((4, 4), (32, 4))
    is_large = (outputs >= 2**19 and k > 32) or outputs * k >= 3 * 2**26 or (outputs >= 2**20 and m >= 64)
    is_staged = is_large and m >= 32 and (n >= 16 or outputs >= 2**20)
    if is_staged and _may_halve(matrices, device):  # the others wait for memory, not products
        yield from _staged(matrices, device, half=True)
    if is_staged:
        yield from _staged(matrices, device)
    yield from _direct(matrices)
    if not is_staged and min(m, n) >= 32:
        yield from _staged(matrices, device)


def _may_halve(matrices: Matrices, device: Capabilities) -> bool:
    return device.half and matrices.kernel.folds[0].is_rough


def _staged(matrices: Matrices, device: Capabilities, half: bool = False) -> Iterator[Staged]:
    kernel, dtype = matrices.kernel, matrices.total.dtype
    depth = 32 if half else 8 if is_wide(dtype) else 16
    windows = sum(device.windows(x.dtype, x.layout.quads) for x in kernel.inputs)
    room = device.binding_bytes // (4 * dtype.itemsize * matrices.layout.quads) if windows + 2 <= device.bindings else 1
    counts = [n for n in (2, 3, 4, 6, 8, 16) if n <= min(room, matrices.k // 96)]
    even = [n for n in counts if ceil_div(matrices.k, depth) % n == 0]  # these need no mask
    is_long = half or sum(x.dtype.kind == "f" and bool(x.args) for x in rewrite.walk([kernel.value])) > LONG_EPILOGUE
    # With pairs and their sums, the largest tile leaves few workgroups to hide each other's starts and ends.
    tilings = _TILINGS[half and (matrices.k < 2**11 or kernel.size < 2**23) :]
    found = [
        Staged(tile, tiles, depth, half, parts, 4 if half or (is_long and parts == 1) else 1)
        for tile, tiles in tilings
        for parts in (1, *(even or counts))
    ]
    found.sort(key=lambda tiling: _microseconds(matrices, tiling))
    yield from found[:5]
    yield from (x for x in found if x.parts == 1)
    yield from (replace(found[0], tile=tile, tiles=tiles) for tile, tiles in _RIVALS)


def _microseconds(matrices: Matrices, tiling: Staged) -> float:
    """Of the busiest core, and of the merge. Over 42 shapes its pick was 2% off the best on average, 12% at worst."""
    (rows, columns), parts = tiling.block, tiling.parts
    blocks = ceil_div(matrices.batch * ceil_div(matrices.m, rows) * ceil_div(matrices.n, columns) * parts, CORES)
    is_left_alone = tiling.tile == (8, 8) and blocks > 3 and blocks % 3 == 1  # registers hold three such workgroups
    each = (matrices.k / parts + 16) * (rows * columns + 24 * (rows + columns)) / (256e3 * (1.5 if tiling.half else 1))
    return (blocks + 0.4 + 0.5 * is_left_alone) * each + (parts > 1) * (3 + 2e-6 * parts * matrices.kernel.size)


def _direct(matrices: Matrices) -> Iterator[Direct]:
    """There are too few tiles to fill the device, so teams split k until there are about 2¹⁷ threads."""
    m, n, k = matrices.m, matrices.n, matrices.k
    height = min(m, 4)
    tiles = matrices.batch * ceil_div(m, height) * ceil_div(n, 4)
    run = min(max(lanes.terms_per_fetch(matrices.kernel, factor) for factor in matrices.kernel.factors), 32)
    team = max(1, min(32, power_of_two(2**17 // tiles + 1) // 2, power_of_two(k // max(run, 8))))
    while team:
        across = min(8 if team <= 8 else 4, power_of_two(ceil_div(n, 4)))
        down = min((256 if team > 2 else 128) // (team * across), power_of_two(ceil_div(m, height)))
        yield Direct((height, 4), (down, across), team, run)
        team //= 2


def _for_software(matrices: Matrices) -> Iterator[Schedule]:
    """On lavapipe loads cost far more than products, so the largest tile wins, but takes seconds to compile."""
    work = matrices.kernel.work
    usual = (16, 16) if work >= 2**27 else (8, 8) if work >= 2**22 else (4, 4) if work >= 2**18 else (1, 4)
    for height, width in (usual, (8, 16), (16, 8), (8, 8), (16, 16), (4, 8)):
        height, width = min(height, matrices.m), min(width, power_of_two(max(matrices.n, 4)))
        across = min(8, power_of_two(ceil_div(matrices.n, width)))
        yield Direct((height, width), (max(8 // across, 2), across))


def streams(matrices: Matrices, device: Capabilities) -> Iterator[Schedule]:
    m, n, k = matrices.m, matrices.n, matrices.k

    def parts(groups: int, keys: int) -> list[int]:
        most = min(ceil_div(k, keys), device.binding_bytes // (32 * matrices.layout.quads), 64)
        wanted = BUSY_STREAMS // groups
        counts = (wanted if k > SHORT_STREAM else 1, 1, wanted, wanted // 2, wanted * 2)
        return [max(min(count, most), 1) for count in counts]

    def cost(tiles: StreamTiles) -> float:
        """Products, padding included, and reads of workgroup memory. Few workgroups leave the device idle."""
        groups = matrices.batch * ceil_div(m, tiles.queries) * ceil_div(n, tiles.width)
        each = round_up(k, tiles.keys) * (n + tiles.width) * (1 + 512 / (tiles.keys * tiles.queries))
        return each * max(groups * tiles.queries, BUSY_STREAMS * 32)

    if m >= FEW_QUERIES:
        widths = {min(round_up(n, 32), most) for most in (64, 128)}
        half = _may_halve(matrices, device)
        shapes = [StreamTiles(*sizes, half=half) for sizes in product((64, 32), (64, 32), sorted(widths))]
        for tiles in (
            *sorted(shapes, key=cost),
            replace(shapes[0], height=8),
            replace(shapes[0], queries=128, height=8),
        ):
            groups = matrices.batch * ceil_div(m, tiles.queries) * ceil_div(n, tiles.width)
            yield from (replace(tiles, parts=count) for count in parts(groups, 4 * tiles.keys))
    if m < 4 * FEW_QUERIES:
        width = min(max(power_of_two(n), 4), 256)
        for most in (128, 256) if k > SHORT_STREAM else (256, 128):
            threads = max(min(power_of_two(k), most), width // 4, 32)
            groups = matrices.batch * m * ceil_div(n, width)
            yield from (StreamRows(threads, width, count) for count in parts(groups, threads))
