"""Schedules in which threads do not cooperate: maps, and reductions with a thread per output quad."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod

from twinshade.backends.webgpu.wgsl import WGSL
from twinshade.shared.contract import lanes
from twinshade.shared.contract.kernel import Kernel
from twinshade.shared.contract.layout import Layout
from twinshade.shared.contract.plan import Generated
from twinshade.shared.dtypes import is_wide
from twinshade.shared.expressions import indices
from twinshade.shared.expressions.expr import Expr, counter
from twinshade.shared.expressions.simplify import words
from twinshade.shared.shapes import ceil_div, power_of_two

from .kinds import Quads, Strips


def per_quad(program: WGSL, schedule: Quads) -> Generated:
    kernel = program.kernel
    if kernel.into is not None:
        with task_of(program, kernel.shape[0], schedule.threads) as row:
            program.store(*lanes.patch_parts(kernel, row))
        return program.finish("patch", kernel.into)
    layout = Layout.flat(kernel.size)
    if not kernel.folds and not kernel.more and is_wide(kernel.dtype):  # a quad is two stores, so each gets a thread
        with task_of(program, 2 * layout.quads, schedule.threads, schedule.slices) as pair:
            two = [lanes.lane_at(kernel, indices.unravel(pair * 2 + n, kernel.shape)) for n in range(2)]
            program.leave_if(lanes.is_idle(two))
            program.store(pair, [word for value in lanes.values(kernel, two) for word in words(value)])
        return program.finish("map", layout)
    with task_of(program, layout.quads, schedule.threads, schedule.slices) as quad:
        four = lanes.quad_lanes(kernel, layout, quad)
        program.leave_if(lanes.is_idle(four))
        outputs = lanes.output_values(kernel, four)
        if kernel.more:  # every load comes before the first store, since they may be of one buffer
            program.prepare([value for values in outputs for value in values])
        for number, values in enumerate(outputs):
            program.store(quad, values, output=number)
    return program.finish(_name(kernel), layout)


def _name(kernel: Kernel) -> str:
    return "thread per output" if kernel.folds else "map"


@contextmanager
def task_of(program: WGSL, tasks: int, threads: int, slices: int = 1) -> Iterator[Expr]:
    """The entry point, with this thread's number. Consecutive workgroups take turns among the `slices`."""
    per_slice = ceil_div(ceil_div(tasks, threads), slices)
    with program.main(per_slice * slices, threads) as (group, thread):
        place = group % slices * per_slice + group // slices
        program.line(f"let task = {program.values([place])[0]} * {threads} + {program.value(thread)};")
        program.line(f"if (task >= {program.size(tasks)}) {{ return; }}")
        yield program.bind(counter("task", tasks), "task")


def strips(program: WGSL, schedule: Strips) -> Generated:
    kernel, axis, count = program.kernel, schedule.axis, schedule.count
    *outer, width = kernel.shape
    layout, row_quads = Layout.rows(kernel.size, width), ceil_div(width, 4)
    # Neighbouring threads cover a patch of both axes, so that reads and writes each fill cache lines.
    steps = ceil_div(outer[axis], count)
    down, across = (1, row_quads) if kernel.folds else (min(8, power_of_two(steps)), min(8, row_quads))
    grid = [*outer, ceil_div(row_quads, across), down, across]
    grid[axis] = ceil_div(steps, down)
    with task_of(program, prod(grid), schedule.threads) as task:
        *index, patch, y, x = indices.unravel(task, grid)
        column, first = patch * across + x, (index[axis] * down + y) * count
        quads = []
        for n in range(count):
            index[axis] = first + n
            four = [lanes.lane_at(kernel, [*index, column * 4 + lane]) for lane in range(4)]
            inside = program.below(index[axis], outer[axis]) + program.below(column, row_quads)
            quads.append((indices.ravel(index, outer) * row_quads + column, four, inside))
        program.leave_if(lanes.is_idle(quads[0][1][:1]))
        values = lanes.serial_values(kernel, [lane for _, four, _ in quads for lane in four])
        program.prepare(values)
        for number, (quad, _, inside) in enumerate(quads):
            program.store(quad, values[number * 4 : number * 4 + 4], *inside)
    return program.finish(f"{_name(kernel)}, tiled", layout)
