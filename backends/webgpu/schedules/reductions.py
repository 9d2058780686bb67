"""Schedules in which a team of threads shares a reduction and merges through workgroup memory."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, groupby, pairwise

from twinshade.backends.common.source import bare
from twinshade.backends.webgpu.wgsl import WGSL
from twinshade.shared.contract import lanes
from twinshade.shared.contract.layout import Layout
from twinshade.shared.contract.plan import Generated
from twinshade.shared.definitions.fold import Fold
from twinshade.shared.definitions.forms import load
from twinshade.shared.dtypes import FLOAT32
from twinshade.shared.expressions import indices, rewrite
from twinshade.shared.expressions.expr import Expr, Index, const, counter
from twinshade.shared.shapes import ceil_div

from .exchange import combine
from .kinds import Rows, StagedTeams, Teams

COMMON_TURNS = 4  # that are written out, so that their loads are in flight together


def teams(program: WGSL, schedule: Teams) -> Generated:
    """Neighbouring threads read neighbouring memory, whichever way it runs."""
    kernel, threads, team, span = program.kernel, schedule.threads, schedule.team, schedule.span
    assert kernel.axis is not None
    layout = Layout.flat(kernel.size)
    vector = lanes.common_vector(kernel) if isinstance(schedule, StagedTeams) else None
    teams, along = threads // team, kernel.runs_along(kernel.axis, *kernel.terms)
    with program.main(ceil_div(layout.quads, teams * span), threads, schedule.shuffles) as (group, thread):
        program.leave_if(lanes.is_idle_run(kernel.index, group * teams * span * 4, teams * span * 4))
        local, member = (thread // team, thread % team) if along else (thread % teams, thread // teams)
        quads = [(group * teams + local) * span + n for n in range(span)]
        own = [lane for quad in quads for lane in lanes.quad_lanes(kernel, layout, quad)]
        common: lanes.Lane = {}
        staged: dict[Expr, Expr] = {}
        for fold in _side_by_side(kernel.folds):
            fetched = lanes.terms_per_fetch(kernel, *fold.terms)
            if lanes.common_totals(kernel).issuperset(fold.totals):  # the whole workgroup is one team for these
                partials = lanes.partial_totals(fold, kernel.axis, [common], fetched, thread, threads, COMMON_TURNS)
                totals = combine(program, fold, partials, thread, thread, threads, 1) * len(own)
                common |= zip(fold.totals, totals[0], strict=True)
            else:
                if vector is not None and not staged and vector.free <= {kernel.axis, *common}:
                    staged[vector] = _staged(program, rewrite.substitute(vector, common), thread, schedule.run)
                run = min(schedule.run, fetched) if along and not staged else schedule.run
                fold = replace(fold, terms=rewrite.expand(fold.terms, staged))
                partials = lanes.partial_totals(fold, kernel.axis, own, run, member, team)
                totals = combine(program, fold, partials, thread, member, team, 1 if along else teams)
            own = lanes.with_totals(own, fold, totals)
        for n, quad in enumerate(quads):
            is_writer = " && ".join([*program.values([member == 0]), *program.below(quad, layout.quads)])
            with program.block(f"if ({is_writer})"):
                four = own[4 * n : 4 * n + 4]
                place = quad if kernel.place is None else rewrite.substitute(kernel.place, four[0])
                program.store(place, lanes.values(kernel, four))
    return program.finish("workgroup reduction", kernel.into or layout)


def _staged(program: WGSL, vector: Expr, thread: Expr, run: int) -> Expr:
    """Copy a vector to workgroup memory, and return what reads it there.

    Members read it a run apart, which from the device's memory takes a fetch for each of them. A spare quad after
    each run puts them in different banks.
    """
    axis, threads = program.kernel.axis, thread.hi + 1
    assert axis is not None
    quads = ceil_div(axis.hi + 1, 4)
    name, slot = program.shared_input("vector", quads + quads // (run // 4))
    for first in range(0, quads, threads):
        quad = first + thread
        four = [x for (x,) in rewrite.spread([vector], [{axis: quad * 4 + lane} for lane in range(4)])]
        at, *texts = program.values([quad + quad // (run // 4), *four])
        write = f"{name}[{bare(at)}] = {program.vector(FLOAT32, texts)};"
        program.line(f"if ({program.value(quad < quads)}) {{ {write} }}" if quad.hi >= quads else write)
    program.barrier()
    return load(slot, [axis + axis // run * 4])


def _side_by_side(folds: Sequence[Fold]) -> list[Fold]:
    """Neighbours that vary with the same things become one fold, so they share their loads and their barriers."""

    def joined(parts: list[Fold]) -> Fold:
        ends = list(pairwise(accumulate((len(fold.terms) for fold in parts), initial=0)))

        def merge(a: Index, b: Index) -> list[Expr]:
            return [x for fold, (i, j) in zip(parts, ends, strict=True) for x in fold.merge(a[i:j], b[i:j])]

        whole = Fold.of([x for fold in parts for x in fold.terms], [x.value for f in parts for x in f.starts], merge)
        return replace(whole, totals=tuple(x for fold in parts for x in fold.totals))

    return [joined(list(same)) for _, same in groupby(folds, lambda fold: {v for x in fold.terms for v in x.free})]


def rows(program: WGSL, schedule: Rows) -> Generated:
    """A team for each row: it runs the folds and then writes the row, from registers if it is short."""
    kernel, threads, team = program.kernel, schedule.threads, schedule.team
    assert kernel.axis is not None
    count, quads = kernel.size // kernel.extent, ceil_div(kernel.extent, 4)
    turns, unroll = ceil_div(quads, team), schedule.held
    with program.main(ceil_div(count, threads // team), threads, schedule.shuffles) as (group, thread):
        program.leave_if(lanes.is_idle_run(kernel.index[:-1], group * (threads // team), threads // team))
        row, member = group * (threads // team) + thread // team, thread % team
        lane = lanes.lane_at(kernel, [*indices.unravel(row, kernel.shape[:-1]), kernel.axis])
        for fold in kernel.folds:
            partials = lanes.partial_totals(fold, kernel.axis, [lane], 4, member, team, unroll)
            (lane,) = lanes.with_totals([lane], fold, combine(program, fold, partials, thread, member, team, 1))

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
