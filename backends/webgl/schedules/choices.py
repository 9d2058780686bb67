"""The schedules that suit a kernel, the default first. Every tuned number of this backend is here.

Defaults for hardware were fitted on an H100, and those for software on llvmpipe. The tuner times the rest.
"""

from collections.abc import Iterator
from math import prod

from twinshade.backends.webgl.capabilities import Capabilities
from twinshade.shared.contract.kernel import Kernel
from twinshade.shared.contract.lanes import Matrices
from twinshade.shared.contract.plan import Reduction
from twinshade.shared.dtypes import FLOAT32
from twinshade.shared.expressions import rewrite
from twinshade.shared.shapes import ceil_div, power_of_two, round_up

from .contractions import line_length, loose_pixels, product_slide
from .kinds import Products, Schedule, Slide, Texels, Windows
from .windows import window_taps

HARDWARE_ROWS = 4  # of a strip: with more targets an H100 is bound by its writes
SOFTWARE_ROWS = 8  # llvmpipe is bound by its fetches, each of which costs as much as forty products
SHORTEST_SUM = 12  # terms, below which a merging draw costs more than a strip saves
HARDWARE_STRIP = 2**18  # products, likewise
SOFTWARE_STRIP = 2**16  # less, since strips of any size share their programs
WINDOWS_STRIP = 2**13  # terms, likewise
SMALL_WINDOWS = 2**18  # terms, below which a shared program is worth strips that are half empty
SLIDE_WORK = 2**19  # products for each term of a sliding step, which repay the compiling of its lines
MOST_PADDING = 1.35  # the work of a line's whole strips over its own


def suitable(kernel: Kernel, device: Capabilities) -> Iterator[Schedule]:
    """Some may come twice. All give the result the same layout."""
    strips = [rows for rows in (8, 4) if rows <= device.draw_buffers]
    if kernel.factors:
        return _contractions(Matrices(kernel), device, strips)
    return _maps(kernel, device, strips)


def chunk(reduction: Reduction, device: Capabilities) -> int:
    """Fragments cannot share a long reduction, so one with few outputs takes several passes."""
    outputs, extent, is_contraction, _ = reduction
    if is_contraction:
        return 2**9 if outputs <= 2**10 and extent > 2**12 else 2**14
    busy = 2**14 if device.hardware else 2**6
    return 2**7 if outputs < busy else 2**11


def _maps(kernel: Kernel, device: Capabilities, strips: list[int]) -> Iterator[Schedule]:
    """These serve reductions too. Windows repay their second draw only where they share their weights as well."""
    is_weighted = kernel.work >= WINDOWS_STRIP and len(rewrite.loads(kernel.terms)) > 1
    is_wasteful = kernel.work >= SMALL_WINDOWS and prod(kernel.shape[-2:-1]) <= SOFTWARE_ROWS // 2
    if device.hardware or not is_weighted or is_wasteful:
        yield Texels()
    if not kernel.is_wide and (taps := window_taps(kernel)):
        yield from (Windows(rows, taps) for rows in strips)
    yield Texels()


def _contractions(matrices: Matrices, device: Capabilities, strips: list[int]) -> Iterator[Schedule]:
    work, m, k = matrices.kernel.work, matrices.m, matrices.k
    if work < (HARDWARE_STRIP if device.hardware else SOFTWARE_STRIP) or k < SHORTEST_SUM or m == 1:
        yield Products(1)
    packs, slide = loose_pixels(matrices, device) is not None, product_slide(matrices)
    can_pair = device.exchanges and matrices.total.dtype is FLOAT32 and ceil_div(matrices.n, 4) % 2 == 0
    if device.hardware:
        yield Products(min(HARDWARE_ROWS, device.draw_buffers, m), packs=packs)
    else:
        rows = min(SOFTWARE_ROWS, device.draw_buffers, power_of_two(m))
        if slide and _repays(matrices, slide, rows):
            yield Products(rows, slide, packs)
        yield Products(rows, packs=packs, pairs=can_pair and k % 8 == 0 and not packs)
    for rows in strips:
        for packing in {packs, False}:
            yield from (Products(rows, sliding, packing) for sliding in (None, slide))
        yield Products(rows, pairs=can_pair)
    yield Products(1)


def _repays(matrices: Matrices, slide: Slide, rows: int) -> bool:
    length, terms = line_length(matrices.kernel), slide.taps * min(slide.depth, 4)
    return matrices.kernel.work >= SLIDE_WORK * terms and round_up(length, rows) <= length * MOST_PADDING
