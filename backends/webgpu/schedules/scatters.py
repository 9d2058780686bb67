"""A scatter of integers, by atomic operations. Their order cannot matter, so every run gives the same result."""

from math import prod

from twinshade.backends.webgpu.wgsl import WGSL, in_series
from twinshade.shared.contract import lanes
from twinshade.shared.contract.layout import Layout
from twinshade.shared.contract.plan import Generated
from twinshade.shared.definitions.composites import Binned
from twinshade.shared.expressions import indices, rewrite
from twinshade.shared.expressions.expr import counter
from twinshade.shared.shapes import ceil_div

from .kinds import Atomics
from .maps import task_of


def generate(program: WGSL, schedule: Atomics) -> Generated:
    kernel, threads, clearing = program.kernel, schedule.threads, program.another()
    assert isinstance(kernel.composite, Binned) and kernel.axis is not None
    (fold,), layout, axis = kernel.folds, Layout.flat(kernel.size), len(kernel.shape) - 1 - kernel.composite.back
    start, merge = fold.starts[1], f"atomic{kernel.composite.atomic.capitalize()}"
    with task_of(clearing, layout.quads, threads) as quad:
        clearing.store(quad, [start] * 4)

    shape = (*kernel.shape[:axis], kernel.extent, *kernel.shape[axis + 1 :])
    program.array("result", 0, f"atomic<{program.type_name(start.dtype)}>", is_written=True)
    tally = program.shared("tally", start.dtype, kernel.size, atomic=True) if schedule.private else "result"
    each_bin = f"for (var bin = thread; bin < {kernel.size}; bin += {threads})"
    with program.main(ceil_div(prod(shape), 4 * threads * schedule.turns), threads) as (group, thread):
        if schedule.private:
            program.line(f"{each_bin} {{ atomicStore(&{tally}[bin], {program.value(start)}); }}")
            program.barrier()
        with program.repeat(turn := counter("turn", schedule.turns)):
            numbers = [((group * schedule.turns + turn) * threads + thread) * 4 + lane for lane in range(4)]
            places = [indices.unravel(number, shape) for number in numbers]
            terms = rewrite.spread(fold.terms, [lanes.lane_at(kernel, at) | {kernel.axis: at[axis]} for at in places])
            program.prepare([x for pair in terms for x in pair])
            for number, at, (place, term) in zip(numbers, places, terms, strict=True):
                counts = (number < prod(shape)) & (place >= 0) & (place < kernel.shape[axis])
                position = indices.ravel([*at[:axis], place, *at[axis + 1 :]], kernel.shape)
                program.line(
                    "if ({}) {{ {merge}(&{tally}[{}], {}); }}".format(
                        *program.values([counts, position, term]), merge=merge, tally=tally
                    )
                )
        if schedule.private:
            program.barrier()
            with program.block(each_bin):
                program.line(f"let total = atomicLoad(&{tally}[bin]);")
                program.line(f"if (total != {program.value(start)}) {{ {merge}(&result[bin], total); }}")
    return in_series([clearing.finish("clear", layout), program.finish("atomic scatter", layout)])
