"""Schedules in which a team of threads shares a reduction and merges through workgroup memory."""

from collections.abc import Sequence

from twinshade.shared import indices, lanes
from twinshade.shared.expr import Expr, Index, const, counter, fresh
from twinshade.shared.kernel import Fold, Kernel
from twinshade.shared.layout import Layout
from twinshade.shared.plan import Generated
from twinshade.shared.shapes import ceil_div, power_of_two

from .capabilities import Capabilities
from .wgsl import WGSL

SHORT_AXIS = 32  # below this, a thread per output
BUSY_THREADS = 2**18  # about what a large GPU keeps in flight
WARP = 32  # threads that should read one unbroken run
ACROSS = 8  # output quads side by side, when members take turns down columns
DOWN = 8  # terms that a member takes at each of those turns; on an H200, two reach half the bandwidth
IN_REGISTERS = 8  # quads of a row that one thread may hold


def _threads(kernel: Kernel, capabilities: Capabilities, width: int) -> int:
    """The largest workgroup that has room for every thread's totals at `width` lanes."""
    room = capabilities.workgroup_bytes // (4 * width * len(kernel.terms))
    return min(256, capabilities.workgroup_threads, power_of_two(room + 1) // 2)


def team_size(kernel: Kernel, capabilities: Capabilities) -> int:
    """How many threads should share one output quad. On a processor, barriers cost more than they save."""
    if not capabilities.hardware or kernel.extent < SHORT_AXIS:
        return 1
    assert kernel.axis is not None
    threads = _threads(kernel, capabilities, 4)
    if kernel.runs_along(kernel.axis, *kernel.terms):
        return min(threads, max(min(WARP, power_of_two(kernel.extent // 4)), power_of_two(kernel.extent // 16)))
    quads = ceil_div(kernel.size, 4)
    wanted = max(BUSY_THREADS // quads, kernel.extent // 4096)
    most = min(max(threads // min(ACROSS, power_of_two(quads)), 1), power_of_two(kernel.extent // 8))
    return min(power_of_two(wanted), most)


def _combine(
    program: WGSL, fold: Fold, partials: Sequence[Index], thread: Expr, member: Expr, team: int, stride: int
) -> list[Index]:
    """Merge the team's partial totals in a tree, and give every member the outcome.

    Members of a team are `stride` threads apart.
    """
    distinct = list(dict.fromkeys(partials))
    flat = [x for partial in distinct for x in partial]
    texts = program.values(flat)
    if team > 1:
        arrays = [program.shared("totals", x.dtype, thread.hi + 1) for x in flat]
        for array, text in zip(arrays, texts, strict=True):
            program.line(f"{array}[thread] = {text};")
        program.barrier()
        with program.block(f"for (var gap = {team // 2}; gap > 0; gap >>= 1u)"):
            with program.block(f"if ({program.values([member])[0]} < gap)"):
                for n in range(0, len(flat), len(fold.terms)):
                    _merge_pair(program, fold, arrays[n : n + len(fold.terms)], stride)
            program.barrier()
        leader = program.value(thread - member * stride)
        texts = [f"{array}[{leader}]" for array in arrays]
    names = (program.declare("total", x.dtype, text) for x, text in zip(flat, texts, strict=True))
    totals = {partial: tuple(program.bind(fresh(t), next(names)) for t in fold.totals) for partial in distinct}
    return [totals[partial] for partial in partials]


def _merge_pair(program: WGSL, fold: Fold, arrays: Sequence[str], stride: int) -> None:
    def read(at: str) -> list[Expr]:
        pairs = zip(fold.left, arrays, strict=True)
        return [program.bind(fresh(x), program.declare("side", x.dtype, f"{name}[{at}]")) for x, name in pairs]

    merged = fold.merge(read("thread"), read(f"thread + gap * {stride}"))
    for array, text in zip(arrays, program.values(merged), strict=True):
        program.line(f"{array}[thread] = {text};")


def cooperative(program: WGSL, team: int) -> Generated:
    """A team for each output quad. Neighbouring threads read neighbouring memory, whichever way it runs."""
    kernel = program.kernel
    assert kernel.axis is not None
    layout, threads = Layout.flat(kernel.size), _threads(kernel, program.capabilities, 4)
    teams, along = threads // team, kernel.runs_along(kernel.axis, *kernel.terms)
    with program.main(ceil_div(layout.quads, teams), threads) as (group, thread):
        local, member = (thread // team, thread % team) if along else (thread % teams, thread // teams)
        quad = group * teams + local
        four = lanes.quad_lanes(kernel, layout, quad)
        for fold in kernel.folds:
            partials = lanes.partial_totals(
                fold, kernel.axis, four, 4 if along else DOWN if kernel.work >= 2**20 else 1, member, team
            )
            totals = _combine(program, fold, partials, thread, member, team, 1 if along else teams)
            four = lanes.with_totals(four, fold, totals)
        with program.block(f"if ({' && '.join([*program.values([member == 0]), *program.below(quad, layout.quads)])})"):
            program.store(quad, lanes.values(kernel, four))
    return program.finish("workgroup reduction", layout)


def rows(program: WGSL) -> Generated:
    """A team for each row: it runs the folds and then writes the row, from registers if it is short."""
    kernel, capabilities = program.kernel, program.capabilities
    assert kernel.axis is not None
    count, quads = kernel.size // kernel.extent, ceil_div(kernel.extent, 4)
    threads = _threads(kernel, capabilities, 1)
    per_thread = 4 if count * quads > 2 * BUSY_THREADS else 1
    wanted = power_of_two(max(ceil_div(quads, per_thread), min(quads, WARP)))
    team = min(threads, wanted) if capabilities.hardware else 1
    threads = min(threads, max(team, 128 if capabilities.hardware else 16))
    turns, unroll = ceil_div(quads, team), IN_REGISTERS if capabilities.hardware else 1
    with program.main(ceil_div(count, threads // team), threads) as (group, thread):
        row, member = group * (threads // team) + thread // team, thread % team
        lane = lanes.lane_at(kernel, [*indices.unravel(row, kernel.shape[:-1]), kernel.axis])
        for fold in kernel.folds:
            partials = lanes.partial_totals(fold, kernel.axis, [lane], 4, member, team, unroll)
            (lane,) = lanes.with_totals([lane], fold, _combine(program, fold, partials, thread, member, team, 1))

        def write(turn: Expr) -> None:
            column = turn * team + member
            four = [lane | {kernel.index[-1]: column * 4 + n} for n in range(4)]
            inside = program.below(row, count) + program.below(column, quads)
            program.store(row * quads + column, lanes.values(kernel, four), *inside)

        if turns <= unroll:
            for turn in range(turns):
                write(const(turn))
        else:
            with program.repeat(step := counter("turn", turns)):
                write(step)
    return program.finish("rows", Layout.rows(kernel.size, kernel.extent))
