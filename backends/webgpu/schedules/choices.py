"""The schedules that suit a kernel, the default first. Every tuned number is here, or in `products`.

Defaults for hardware were fitted on an H100 and an H200, and those for software on lavapipe. The tuner times the rest.
"""

from collections.abc import Iterator
from math import gcd, lcm, prod

from twinshade.backends.webgpu.capabilities import Capabilities
from twinshade.shared.contract import lanes
from twinshade.shared.contract.kernel import Kernel, stream_groups
from twinshade.shared.contract.lanes import Matrices
from twinshade.shared.contract.plan import Reduction
from twinshade.shared.definitions.composites import Binned, Butterfly, Ordering, Running, Streamed
from twinshade.shared.definitions.op import Definition
from twinshade.shared.dtypes import BOOL, is_wide
from twinshade.shared.expressions import indices, rewrite
from twinshade.shared.expressions.expr import const
from twinshade.shared.shapes import ceil_div, even_factors, power_of_two, round_up

from . import products
from .kinds import (
    Atomics,
    Bitonic,
    Butterflies,
    Quads,
    Radix,
    Rows,
    ScanBlocks,
    Schedule,
    ShortRows,
    StagedTeams,
    Strips,
    Teams,
)

THREADS = 128  # with a quad each: a map waits for memory, and many light threads hide that best
LARGE = 2**16  # elements; below this a tile only makes the program longer
COSTLY = 16  # operations on data that the elements of a short row share
SHORT_AXIS = 32  # terms, below which a reduction takes a thread per output
BUSY_THREADS = 2**18  # about what a large GPU keeps in flight
PACKED_THREADS = 2**16  # the same, of those that unpack long runs in many registers
WARP = 32  # threads that should read one unbroken run
ACROSS = 8  # output quads side by side, when members take turns down columns
DOWN = 8  # terms that a member takes at each of those turns: enough loads in flight to fill an H200's bandwidth
IN_REGISTERS = 8  # quads of a row that one thread may hold
BUSY_GROUPS = 2**10  # workgroups that fill a large GPU
PRIVATE_BINS = 2**11  # outputs of a scatter that a workgroup tallies in its own memory
RADIX = 16  # complex numbers that a thread transforms in its registers
SECTOR = 8  # floats that memory delivers together


def suitable(kernel: Kernel, device: Capabilities) -> Iterator[Schedule]:
    """Those that the device has room for. Some may come twice."""
    found: Iterator[Schedule]
    if isinstance(kernel.composite, Streamed):
        found = products.streams(Matrices(kernel), device)
    elif isinstance(kernel.composite, Running):
        found = (ScanBlocks(256, run) for run in (8, 16) if kernel.composite.block >= run)
    elif isinstance(kernel.composite, Ordering):
        found = _sorts(kernel, device)
    elif isinstance(kernel.composite, Binned):
        found = _scatters(kernel)
    elif isinstance(kernel.composite, Butterfly):
        found = _butterflies(kernel.shape, kernel.composite, device)
    elif kernel.factors:
        found = products.contractions(Matrices(kernel), device)
    elif kernel.is_row:
        found = _rows(kernel, device)
    elif kernel.folds:
        found = _reductions(kernel, device)
    else:
        found = _maps(kernel, device)
    room = device.workgroup_bytes // (2 if kernel.factors and is_wide(kernel.factors[0].dtype) else 1)
    return (x for x in found if x.shared_bytes <= room and x.threads <= device.workgroup_threads)


def offers(whole: Definition, device: Capabilities) -> bool:
    """On a processor the expansions are quicker, since they have no barriers."""
    form, shape = whole.composite, whole.spec.shape
    if isinstance(form, Butterfly):  # on lavapipe it is three times as quick, but slow to compile
        fits = not whole.is_wide and 4 * whole.size <= device.binding_bytes and any(_butterflies(shape, form, device))
        return fits and (device.hardware or whole.size >= 16 * LARGE)
    if not device.hardware:
        return False
    if isinstance(form, Running):
        return form.back == 0
    if isinstance(form, Ordering):
        if shape[-1] == 1:  # a bitonic sort would give each element a whole quad
            return False
        return shape[-1] <= _longest_bitonic(device) or 8 * whole.size <= device.binding_bytes
    if isinstance(form, Binned):
        return bool(form.atomic) and 4 * whole.size <= device.binding_bytes
    columns = prod(shape[axis] for axis in stream_groups(whole.index, *whole.factors).n)
    return columns <= 256 and (whole.extent >= 16 or whole.size <= LARGE)


def chunk(reduction: Reduction, device: Capabilities) -> int:
    """Threads share a reduction within a workgroup, so only long ones with few outputs are split."""
    outputs, extent, is_contraction, is_contiguous = reduction
    whole = 2**15 if is_contraction else 2**16 if device.hardware else 2**13
    enough = 2**16 if is_contraction else 2**7 if is_contiguous else 2**13
    is_short = extent <= 2**13 and (is_contraction or is_contiguous or outputs * extent < 2**20)
    if not device.hardware or outputs >= enough or is_short:
        return whole
    if is_contiguous or is_contraction:
        return 2**12 if is_contiguous else 2**10
    return min(max(power_of_two(outputs * extent) // 2**14, 2**8), 2**10)


def _maps(kernel: Kernel, device: Capabilities) -> Iterator[Schedule]:
    """These serve a reduction too, with a thread per output."""
    if kernel.place is not None:
        yield Quads(THREADS)
        return
    if device.hardware and _shares_rows(kernel):
        yield ShortRows(64)  # a small workgroup waits least at its barrier
    is_large = kernel.size >= LARGE and kernel.shape[-1] >= 4 and not kernel.more
    if is_large and (strip := _strip(kernel)) is not None and not lanes.is_elementwise(kernel):
        yield from (Strips(threads, *strip) for threads in (THREADS, 64, 256))
    yield from (Quads(threads, _slices(kernel)) for threads in (THREADS, 64, 256))


def _shares_rows(kernel: Kernel) -> bool:
    if kernel.folds or kernel.more or kernel.is_wide or len(kernel.shape) < 3 or kernel.shape[-1] not in (3, 5, 6, 7):
        return False
    shared = sum(x.data and bool(x.free) and kernel.index[-1] not in x.free for x in kernel.expressions)
    return shared >= COSTLY and kernel.shape[-3] >= 8 and kernel.size >= LARGE and kernel.dtype is not BOOL


def _strip(kernel: Kernel) -> tuple[int, int] | None:
    """An outer axis, and a count, along which one thread's quads share their loads."""
    roots = kernel.terms or (kernel.value,)
    for axis, var in enumerate(kernel.index[:-1]):
        if kernel.shape[axis] >= 4 and kernel.runs_along(var, *roots):
            return axis, 4  # a transposition: 4×4 elements are four fetches and four stores
    is_window = bool(kernel.folds) and kernel.extent == lanes.unrolling(kernel) and len(kernel.shape) > 2
    if is_window and kernel.shape[-1] % 4 == 0 and kernel.size >= 16 * LARGE:
        return len(kernel.shape) - 2, 4 if kernel.shape[-2] % 4 == 0 or kernel.shape[-2] > 32 else 2
    return None


def _slices(kernel: Kernel) -> int:
    """How many equal slices of the output read the same cache lines, and so should run at the same time."""
    position = kernel.main_position(kernel.terms or (kernel.value,))
    if kernel.size < 64 * LARGE or position is None or position.data or not position.free <= set(kernel.index):
        return 1
    if any(x.kind == "length" for x in rewrite.walk([position])):
        return 1

    def at(number: int) -> int:
        return rewrite.substitute(position, lanes.lane_at(kernel, indices.unravel(const(number), kernel.shape))).value

    counts = (n for n in range(2, 65) if kernel.size % n == 0)
    return next((n for n in counts if 0 < abs(at(kernel.size // n) - at(0)) < 16), 1)


def _most_threads(kernel: Kernel, device: Capabilities, width: int) -> int:
    """The largest workgroup that has room for every thread's totals at `width` lanes."""
    room = device.workgroup_bytes // (width * sum(max(term.dtype.itemsize, 4) for term in kernel.terms))
    return min(256, device.workgroup_threads, power_of_two(room + 1) // 2)


def _reductions(kernel: Kernel, device: Capabilities) -> Iterator[Schedule]:
    """On a processor, barriers cost more than they save."""
    assert kernel.axis is not None
    if not device.hardware or kernel.extent < SHORT_AXIS:
        yield from _maps(kernel, device)
        return
    is_along = kernel.runs_along(kernel.axis, *kernel.terms)
    fetched = lanes.terms_per_fetch(kernel, *kernel.terms)
    # With whole short rows, a lane knows its column and shares its row's work.
    usual = lcm(kernel.shape[-1], 4) // 4 if lanes.shares_terms(kernel) else 1
    run = fetched if is_along else DOWN if kernel.work >= 2**20 else 1
    shuffles = _may_shuffle(kernel, device) and is_along
    if is_along and run > 4:
        yield from _staged_teams(kernel, device, run, shuffles)
    for span in (usual, 2 if usual == 1 else 1):
        threads, quads = _most_threads(kernel, device, 4 * span), ceil_div(kernel.size, 4 * span)
        team = _team_along(kernel.extent, run, threads, quads) if is_along else _team_down(kernel, threads, quads, span)
        if team == 1:
            yield from _maps(kernel, device)
        for size in (threads, threads // 2)[:: -1 if is_along and run > 4 else 1]:  # long runs take many registers
            teams = (n for n in (team, team * 2, team // 2, team // 4) if 1 < n <= size >= team)
            yield from (Teams(size, n, span, run, shuffles) for n in teams)


def _staged_teams(kernel: Kernel, device: Capabilities, fetched: int, shuffles: bool) -> Iterator[Schedule]:
    """For a matrix of under a byte an element, whose product waits for instructions and not for memory.

    Long runs share each block's scale among more terms. They are as long as leaves enough threads to fill the device.
    """
    position, extent, quads = kernel.main_position(kernel.terms), kernel.extent, ceil_div(kernel.size, 4)
    assert position is not None and kernel.axis is not None
    first, later = (rewrite.substitute(position, {kernel.axis: const(k)}) for k in (0, 256))
    if (later - first).hi >= 256 // 4 or kernel.is_wide or lanes.common_vector(kernel) is None:
        return
    run = gcd(max(min(power_of_two(quads * extent // PACKED_THREADS), 64), fetched), extent)
    team = gcd(min(max(power_of_two(PACKED_THREADS // quads + 1) // 2, WARP // 2), 128), extent // run)
    room = device.workgroup_bytes // 4 - extent - 4 * extent // run
    sizes = [n for n in (512, 256, 128) if team >= WARP // 2 and 4 * n * len(kernel.terms) <= room]
    sizes.sort(key=lambda size: ceil_div(quads * team, size * products.CORES) * (size + 128))  # the busiest core's time
    yield from (StagedTeams(size, team, 1, run, shuffles) for size in sizes)


def _may_shuffle(kernel: Kernel, device: Capabilities) -> bool:
    """Vulkan has a further feature for shuffling 64-bit integers."""
    return device.subgroups and not any(is_wide(term.dtype) for term in kernel.terms)


def _team_along(extent: int, run: int, threads: int, quads: int) -> int:
    if run == 4:
        return min(
            threads, max(min(WARP, power_of_two(extent // 4)), power_of_two(extent // (16 if quads < 2**11 else 32)))
        )
    # A run is much work, so fewer threads fill the device. A team that divides the runs needs no mask.
    runs = extent // run
    wanted = min(threads, max(WARP, power_of_two(BUSY_THREADS // 2 // quads)), power_of_two(runs))
    return gcd(wanted, runs) if gcd(wanted, runs) >= WARP // 2 else wanted


def _team_down(kernel: Kernel, threads: int, quads: int, span: int) -> int:
    wanted = max(BUSY_THREADS // quads, kernel.extent // 4096)
    most = min(max(threads // min(ACROSS, power_of_two(quads)), 1), power_of_two(kernel.extent // 8))
    return min(power_of_two(max(wanted, min(span, 2))), most)


def _rows(kernel: Kernel, device: Capabilities) -> Iterator[Schedule]:
    threads, quads = _most_threads(kernel, device, 1), ceil_div(kernel.extent, 4)
    if not device.hardware:
        yield from (Rows(min(threads, size), 1, 1) for size in (16, 8, 64))
        return
    usual = 4 if kernel.size // kernel.extent * quads > BUSY_THREADS // 2 else 1
    for per_thread in (usual, 1, 2, 4, 8):
        team = min(threads, power_of_two(max(ceil_div(quads, per_thread), min(quads, WARP))))
        yield Rows(min(threads, max(team, THREADS)), team, IN_REGISTERS, _may_shuffle(kernel, device) and team > 1)


def _longest_bitonic(device: Capabilities) -> int:
    return min(power_of_two(device.workgroup_bytes // 8 + 1) // 2, 2**12)


def _sorts(kernel: Kernel, device: Capabilities) -> Iterator[Schedule]:
    n = kernel.shape[-1]
    if n <= _longest_bitonic(device):
        yield from (Bitonic(threads, max(power_of_two(n), 2 * threads)) for threads in (256, 128, 512, 1024))
        return
    for groups in (BUSY_GROUPS, BUSY_GROUPS // 2):
        yield Radix(round_up(min(ceil_div(n, 2**11), ceil_div(groups, kernel.size // n)), 4))


def _scatters(kernel: Kernel) -> Iterator[Schedule]:
    if kernel.size <= min(PRIVATE_BINS, kernel.work // 4):
        yield from (Atomics(256, max(kernel.work // (2**10 * groups), 4), True) for groups in (BUSY_GROUPS, 2**12))
    yield Atomics(256, 1, False)


def _butterflies(shape: tuple[int, ...], form: Butterfly, device: Capabilities) -> Iterator[Schedule]:
    """A butterfly for each thread. Signals that lie side by side come at least a sector at a time, or not at all."""
    n, beside = shape[-1 - form.back], prod(shape[len(shape) - form.back :])
    least = min(power_of_two(beside), SECTOR)
    for threads, radix in ((256, RADIX), (128, RADIX), (256, RADIX // 2)):
        room = min(device.workgroup_bytes // 4, threads * radix) // n
        if room >= least and threads <= device.workgroup_threads and (radices := even_factors(n, radix)):
            each = n // radices[0]
            signals = max(power_of_two(min(threads // each, room, prod(shape) // (2 * n)) + 1) // 2, least)
            yield Butterflies(min(round_up(signals * each, WARP), threads), signals, radices)
