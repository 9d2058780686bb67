"""Schedules in which threads do not cooperate: maps, and reductions with a thread per output quad."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod

from twinshade.backends.webgpu.wgsl import WGSL
from twinshade.shared.contract import lanes
from twinshade.shared.contract.kernel import Kernel
from twinshade.shared.contract.layout import Layout
from twinshade.shared.contract.plan import Generated
from twinshade.shared.expressions import indices, rewrite
from twinshade.shared.expressions.expr import Expr, const, counter
from twinshade.shared.shapes import ceil_div, power_of_two

THREADS = 128  # with a quad each; on an H200, more quads for each thread are slower
LARGE = 2**16  # elements; below this a tile only makes the program longer


def generate(program: WGSL) -> Generated:
    kernel = program.kernel
    name = "thread per output" if kernel.folds else "map"
    is_large = kernel.size >= LARGE and kernel.shape[-1] >= 4
    if is_large and (axis := _tile_axis(kernel)) is not None and not lanes.is_elementwise(kernel):
        return _tiled(program, name, *axis)
    layout = Layout.flat(kernel.size)
    with _task(program, layout.quads, _slices(kernel)) as quad:
        program.store(quad, lanes.serial_values(kernel, lanes.quad_lanes(kernel, layout, quad)))
    return program.finish(name, layout)


def _tile_axis(kernel: Kernel) -> tuple[int, int] | None:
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
    """How many equal slices of the output read the same cache lines, as when space moves to the batch."""
    position = kernel.main_position(kernel.terms or (kernel.value,))
    if kernel.size < 64 * LARGE or position is None or position.data or not position.free <= set(kernel.index):
        return 1

    def at(number: int) -> int:
        return rewrite.substitute(position, lanes.lane_at(kernel, indices.unravel(const(number), kernel.shape))).value

    counts = (n for n in range(2, 65) if kernel.size % n == 0)
    return next((n for n in counts if 0 < abs(at(kernel.size // n) - at(0)) < 16), 1)


@contextmanager
def _task(program: WGSL, tasks: int, slices: int = 1) -> Iterator[Expr]:
    """The entry point, with this thread's number. Consecutive workgroups take turns among the `slices`."""
    per_slice = ceil_div(ceil_div(tasks, THREADS), slices)
    with program.main(per_slice * slices, THREADS) as (group, thread):
        place = group % slices * per_slice + group // slices
        program.line(f"let task = {program.values([place])[0]} * {THREADS} + {program.value(thread)};")
        program.line(f"if (task >= {program.size(tasks)}) {{ return; }}")
        yield program.bind(counter("task", tasks), "task")


def _tiled(program: WGSL, name: str, axis: int, count: int) -> Generated:
    """Each thread writes `count` quads that are neighbours along `axis`."""
    kernel = program.kernel
    *outer, width = kernel.shape
    layout, row_quads = Layout.rows(kernel.size, width), ceil_div(width, 4)
    # Neighbouring threads cover a patch of both axes, so that reads and writes each fill cache lines.
    steps = ceil_div(outer[axis], count)
    down, across = (1, row_quads) if kernel.folds else (min(8, power_of_two(steps)), min(8, row_quads))
    grid = [*outer, ceil_div(row_quads, across), down, across]
    grid[axis] = ceil_div(steps, down)
    with _task(program, prod(grid)) as task:
        *index, patch, y, x = indices.unravel(task, grid)
        column, first = patch * across + x, (index[axis] * down + y) * count
        quads = []
        for n in range(count):
            index[axis] = first + n
            four = [lanes.lane_at(kernel, [*index, column * 4 + lane]) for lane in range(4)]
            inside = program.below(index[axis], outer[axis]) + program.below(column, row_quads)
            quads.append((indices.ravel(index, outer) * row_quads + column, four, inside))
        values = lanes.serial_values(kernel, [lane for _, four, _ in quads for lane in four])
        program.prepare(values)
        for number, (quad, _, inside) in enumerate(quads):
            program.store(quad, values[number * 4 : number * 4 + 4], *inside)
    return program.finish(f"{name}, tiled", layout)
