"""Schedules in which a team of threads shares a reduction and merges through workgroup memory."""

from collections.abc import Sequence

from twinshade.backends.webgpu.capabilities import Capabilities
from twinshade.backends.webgpu.wgsl import WGSL
from twinshade.shared.contract import lanes
from twinshade.shared.contract.kernel import Fold, Kernel
from twinshade.shared.contract.layout import Layout
from twinshade.shared.contract.plan import Generated
from twinshade.shared.dtypes import BOOL, UINT32
from twinshade.shared.expressions import indices
from twinshade.shared.expressions.expr import Expr, Index, const, counter, fresh, variable
from twinshade.shared.expressions.simplify import cast
from twinshade.shared.shapes import ceil_div, power_of_two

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
    if team == 1:
        totals = {p: _name(program, "total", fold.totals, program.values(p)) for p in distinct}
        return [totals[partial] for partial in partials]
    # Bools travel as words: NVIDIA's driver gives wrong results for an array of them in workgroup memory.
    words = [variable("word", UINT32) if total.dtype is BOOL else total for total in fold.totals]
    arrays = {p: [program.shared("totals", word.dtype, thread.hi + 1) for word in words] for p in distinct}

    def read(stem: str, names: Sequence[str], at: str) -> Index:
        held = _name(program, stem, words, [f"{name}[{at}]" for name in names])
        return tuple(cast(x, total.dtype) for x, total in zip(held, fold.totals, strict=True))

    def write(names: Sequence[str], values: Index) -> None:
        texts = program.values([cast(x, word.dtype) for x, word in zip(values, words, strict=True)])
        for name, text in zip(names, texts, strict=True):
            program.line(f"{name}[thread] = {text};")

    for partial, names in arrays.items():
        write(names, partial)
    program.barrier()
    with program.block(f"for (var gap = {team // 2}; gap > 0; gap >>= 1u)"):
        with program.block(f"if ({program.values([member])[0]} < gap)"):
            for names in arrays.values():
                write(names, fold.merge(read("side", names, "thread"), read("side", names, f"thread + gap * {stride}")))
        program.barrier()
    leader = program.value(thread - member * stride)
    totals = {partial: read("total", names, leader) for partial, names in arrays.items()}
    return [totals[partial] for partial in partials]


def _name(program: WGSL, stem: str, like: Sequence[Expr], texts: Sequence[str]) -> Index:
    """New variables, `like` those, that hold the values of `texts`."""
    pairs = zip(like, texts, strict=True)
    return tuple(program.bind(fresh(x), program.declare(stem, x.dtype, text)) for x, text in pairs)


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
