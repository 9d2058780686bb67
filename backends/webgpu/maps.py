"""Schedules in which threads do not cooperate: maps, and reductions with a thread per output quad."""

from math import gcd, prod

from twinshade.shared import indices, lanes
from twinshade.shared.expr import Expr, counter
from twinshade.shared.kernel import Kernel
from twinshade.shared.layout import Layout
from twinshade.shared.plan import Generated
from twinshade.shared.shapes import ceil_div, power_of_two

from .wgsl import WGSL

THREADS = 128
LARGE = 2**16  # elements; below this a tile only makes the program longer


def generate(program: WGSL) -> Generated:
    kernel = program.kernel
    name = "thread per output" if kernel.folds else "map"
    if kernel.size >= LARGE and not lanes.is_elementwise(kernel):
        width = kernel.shape[-1]
        if width >= 4 and (axis := _tile_axis(kernel)) is not None:
            return _tiled(program, name, *axis)
        if width % 4 and width < 8:
            # Whole rows to a thread, such as four RGB pixels, so that each lane knows its column.
            return _runs(program, name, width // gcd(width, 4))
    return _runs(program, name, 1)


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


def _task(program: WGSL, group: Expr, thread: Expr, tasks: int) -> Expr:
    program.line(f"let task = {program.value(group)} * {THREADS} + {program.value(thread)};")
    program.line(f"if (task >= {program.size(tasks)}) {{ return; }}")
    return program.bind(counter("task", tasks), "task")


def _write(program: WGSL, quads: list[tuple[Expr, list[lanes.Lane], list[str]]]) -> None:
    values = lanes.serial_values(program.kernel, [lane for _, four, _ in quads for lane in four])
    program.prepare(values)
    for number, (quad, _, conditions) in enumerate(quads):
        program.store(quad, values[number * 4 : number * 4 + 4], *conditions)


def _runs(program: WGSL, name: str, count: int) -> Generated:
    """Each thread writes `count` consecutive quads."""
    kernel = program.kernel
    layout = Layout.flat(kernel.size)
    tasks = ceil_div(layout.quads, count)
    with program.main(ceil_div(tasks, THREADS), THREADS) as (group, thread):
        first = _task(program, group, thread, tasks) * count
        quads = [first + n for n in range(count)]
        _write(program, [(q, lanes.quad_lanes(kernel, layout, q), program.below(q, layout.quads)) for q in quads])
    return program.finish(name, layout)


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
    with program.main(ceil_div(prod(grid), THREADS), THREADS) as (group, thread):
        *index, patch, y, x = indices.unravel(_task(program, group, thread, prod(grid)), grid)
        column, first = patch * across + x, (index[axis] * down + y) * count
        quads = []
        for n in range(count):
            index[axis] = first + n
            four = [lanes.lane_at(kernel, [*index, column * 4 + lane]) for lane in range(4)]
            inside = program.below(index[axis], outer[axis]) + program.below(column, row_quads)
            quads.append((indices.ravel(index, outer) * row_quads + column, four, inside))
        _write(program, quads)
    return program.finish(f"{name}, tiled", layout)
