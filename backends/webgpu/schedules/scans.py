"""A scan within blocks of the last axis. Each thread scans its own run, and then its team scans the runs' totals."""

from itertools import accumulate

from twinshade.backends.webgpu.wgsl import WGSL
from twinshade.shared.contract import lanes
from twinshade.shared.contract.layout import Layout
from twinshade.shared.contract.plan import Generated
from twinshade.shared.definitions.composites import Running
from twinshade.shared.expressions import indices, rewrite
from twinshade.shared.shapes import ceil_div

from .exchange import preceding
from .kinds import ScanBlocks


def generate(program: WGSL, schedule: ScanBlocks) -> Generated:
    kernel, run = program.kernel, schedule.run
    assert isinstance(kernel.composite, Running)
    (fold,), (*outer, n) = kernel.folds, kernel.shape
    team, rows, quads = kernel.composite.block // run, kernel.size // n, ceil_div(n, 4)
    blocks, teams = ceil_div(n, kernel.composite.block), schedule.threads // team
    with program.main(ceil_div(rows * blocks, teams), schedule.threads) as (group, thread):
        number = group * teams + thread // team
        row, first = number // blocks, (number % blocks * team + thread % team) * run
        own = [lanes.lane_at(kernel, [*indices.unravel(row, outer), first + k]) for k in range(run)]
        # Past the end of a row the terms are junk, which reaches only the totals after them.
        running = [program.named("running", x) for x in accumulate(rewrite.spread(fold.terms, own), fold.merge)]
        before = preceding(program, fold, running[-1], thread, team)
        own = lanes.with_totals(own, fold, [fold.merge(before, totals) for totals in running])
        for k in range(0, run, 4):
            inside = program.below(row, rows) + program.below(column := (first + k) // 4, quads)
            program.store(row * quads + column, lanes.values(kernel, own[k : k + 4]), *inside)
    return program.finish("workgroup scan", Layout.rows(kernel.size, n))
