"""WebGL's schedules for contractions, whose cost is the number of fetches."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from twinshade.backends.webgl.capabilities import Capabilities
from twinshade.backends.webgl.glsl import GLSL
from twinshade.shared.contract import lanes
from twinshade.shared.contract.kernel import Kernel, Operand
from twinshade.shared.contract.lanes import Matrices
from twinshade.shared.contract.layout import Layout
from twinshade.shared.contract.plan import Generated, Launch
from twinshade.shared.definitions.forms import Slot, load
from twinshade.shared.definitions.op import index_of
from twinshade.shared.expressions import indices, rewrite
from twinshade.shared.expressions.expr import Expr, Index, const, counter
from twinshade.shared.expressions.simplify import select
from twinshade.shared.shapes import ceil_div

from .kinds import Products, Slide
from .maps import per_texel
from .strips import Cut, find_slide, merging_draw, packed, scratch_numbers, strip_main


def generate(kernel: Kernel, once: bool, capabilities: Capabilities, schedule: Products) -> Generated:
    matrices = Matrices(kernel)
    if schedule.rows == 1:
        return Generated(matrices.layout, _direct_draw(matrices, once, capabilities))
    length = line_length(kernel) if schedule.slide else matrices.m
    cut = Cut(matrices.batch * matrices.m // length, length, ceil_div(matrices.n, 4), schedule.rows)
    scratch = cut.scratch(kernel, capabilities)

    def row_of(lane: lanes.Lane) -> Expr:
        batch, m, _ = matrices.locate(lane)
        return batch * matrices.m + m

    merge = merging_draw(kernel, once, capabilities, matrices.layout, cut, row_of)
    slot = loose_pixels(matrices, capabilities) if schedule.packs else None
    if slot is None:
        return Generated(matrices.layout, _strip_draw(matrices, once, capabilities, cut, schedule) + merge, scratch)
    spare, operand = scratch_numbers(kernel, scratch).stop, kernel.inputs[slot.number]
    layout = Layout.rows(operand.layout.size, 3)
    packing = _packing_draw(kernel, slot, layout, once, capabilities)
    products = _strip_draw(Matrices(_reading(kernel, slot, layout)), once, capabilities, cut, schedule)
    launches = (
        *(replace(x, writes=(spare,)) for x in packing),
        *(replace(x, reads=tuple(spare if n == slot.number else n for n in x.reads)) for x in products),
        *merge,
    )
    return Generated(matrices.layout, launches, (*scratch, capabilities.storage(operand.dtype, layout.quads)))


def _line_axis(kernel: Kernel) -> int:
    """The last axis of m that is longer than 1."""
    return max(axis for axis in kernel.groups.m if kernel.shape[axis] > 1)


def line_length(kernel: Kernel) -> int:
    return kernel.shape[_line_axis(kernel)]


def product_slide(matrices: Matrices) -> Slide | None:
    """The row of the left factor's window, if each of its taps is whole texels or a part of one."""
    kernel = matrices.kernel
    slide = find_slide(kernel, kernel.index[_line_axis(kernel)], kernel.factors[:1]) if matrices.m > 1 else None
    return slide if slide and (slide.depth < 4 or slide.depth % 4 == 0) else None


def _starts_at_multiples(matrices: Matrices, run: int, multiple: int) -> bool:
    """Whether each run of so many terms starts at a multiple of `multiple` in the left factor's main input."""
    position = matrices.kernel.main_position(matrices.kernel.factors[:1])
    if position is None or matrices.k % run:
        return False
    start = rewrite.substitute(position, {matrices.axis: counter("run", matrices.k // run) * run})
    return start % multiple is const(0)


def loose_pixels(matrices: Matrices, capabilities: Capabilities) -> Slot | None:
    """The left factor's input, if it is read in threes that straddle texels, as an RGB picture is."""
    kernel = matrices.kernel
    left, right = ({x.value for x in rewrite.loads([factor])} for factor in kernel.factors)
    if len(left) != 1 or left <= right or len(rewrite.loads(kernel.factors[:1])) != 1:
        return None
    (slot,) = left
    layout = kernel.inputs[slot.number].layout
    # Packing must be small beside the product, and fit in a texture although it is a third larger.
    is_cheap = layout.size * 8 <= kernel.work and layout.size <= 3 * (capabilities.texture_side // 2) ** 2
    is_loose = _starts_at_multiples(matrices, 3, 3) and not _starts_at_multiples(matrices, 4, 4)
    return slot if layout.is_flat and layout.size % 3 == 0 and is_cheap and is_loose else None


def _packing_draw(
    kernel: Kernel, slot: Slot, layout: Layout, once: bool, capabilities: Capabilities
) -> tuple[Launch, ...]:
    """The draw that gives each pixel of an input a texel to itself."""
    shape = layout.shape[1:]
    index = index_of(shape)
    copy = Kernel(kernel.ops, shape, slot.dtype, kernel.inputs, index, load(slot, [indices.ravel(index, shape)]))
    return tuple(replace(x, schedule="pack pixels") for x in per_texel(copy, once, capabilities, layout).launches)


def _reading(kernel: Kernel, slot: Slot, layout: Layout) -> Kernel:
    """The kernel whose left factor finds a flat input in `layout` instead."""
    left = rewrite.substitute(kernel.factors[0], {}, lambda _, at: load(slot, [layout.position(at[0])]))
    inputs = tuple(Operand(x.dtype, layout) if n == slot.number else x for n, x in enumerate(kernel.inputs))
    return replace(kernel, inputs=inputs, factors=(left, kernel.factors[1]))


def _direct_draw(matrices: Matrices, once: bool, capabilities: Capabilities) -> tuple[Launch, ...]:
    kernel, layout = matrices.kernel, matrices.layout
    program = GLSL(kernel, once, capabilities)
    with program.main(layout.quads, capabilities.storage(kernel.dtype, layout.quads)) as texel:
        batch, m, n = matrices.locate(lanes.quad_lanes(kernel, layout, texel)[0])
        program.leave_if(matrices.is_idle((batch, m, n), 1, 4))
        totals = matrices.products(batch, [m], [n + lane for lane in range(4)], const(0), run=_run(matrices))
        program.output(kernel.dtype, program.values(matrices.finish(batch, m, n // 4, totals)[1]))
    return program.finish("1x4 sums per fragment", [len(kernel.inputs)])


def _strip_draw(
    matrices: Matrices, once: bool, capabilities: Capabilities, cut: Cut, schedule: Products
) -> tuple[Launch, ...]:
    kernel, dtype, zero, span = matrices.kernel, matrices.total.dtype, const(0), 1 + schedule.pairs
    program, scratch = GLSL(kernel, once, capabilities), cut.scratch(kernel, capabilities)
    with strip_main(program, cut, scratch[0], bool(schedule.slide), span) as (line, first, run):
        batch, m = indices.unravel(line * cut.length, (matrices.batch, matrices.m))
        program.leave_if(matrices.is_idle((batch, m + first, run * span * 4), cut.rows, span * 4))
        if schedule.slide:
            start, axis = matrices.index(batch, m, zero), _line_axis(kernel)
            rows = [(*start[:axis], first + row, *start[axis + 1 :]) for row in range(cut.rows)]
            steps = _sliding_steps(matrices, schedule.slide)
        else:
            rows = [matrices.index(batch, first + row, zero) for row in range(cut.rows)]
            steps = _plain_steps(matrices, program.side() if schedule.pairs else zero, span)
        columns = [run * span * 4 + lane for lane in range(span * 4)]
        for sums in _sums(program, matrices, batch, rows, columns, steps):
            program.output(dtype, [program.exchanged(*sums)] if schedule.pairs else sums)
    manner = ", sliding" if schedule.slide else ", in pairs" if schedule.pairs else ""
    return program.finish(f"{cut.rows}x4 sums per fragment{manner}", scratch_numbers(kernel, scratch))


class Steps(NamedTuple):
    """A loop's counter, and the terms that one step takes."""

    step: Expr
    ks: list[Expr]


def _run(matrices: Matrices) -> int:
    """As many terms as a texel of the left factor holds."""
    return min(3 if _starts_at_multiples(matrices, 3, 4) else 4, matrices.k)


def _plain_steps(matrices: Matrices, member: Expr, team: int) -> Steps:
    run = _run(matrices)
    step = lanes.steps_over(matrices.axis, run * team)
    return Steps(step, [(step * team + member) * run + offset for offset in range(run)])


def _sliding_steps(matrices: Matrices, slide: Slide) -> Steps:
    """A texel's worth of each tap."""
    run = min(slide.depth, 4)
    step, runs = lanes.steps_over(matrices.axis, run * slide.taps), slide.depth // run
    first = step // runs * (slide.taps * slide.depth) + step % runs * run
    return Steps(step, [first + (tap * slide.depth + offset) for tap in range(slide.taps) for offset in range(run)])


def _sums(
    program: GLSL, matrices: Matrices, batch: Expr, rows: Sequence[Index], columns: Sequence[Expr], steps: Steps
) -> list[list[str]]:
    """Write the loop, and return each row's sums as vectors. As scalars they would take thrice as long to plan."""
    kernel, dtype, quads = matrices.kernel, matrices.total.dtype, len(columns) // 4
    by_k = [{matrices.axis: k} for k in steps.ks]
    by_n = [lanes.lane_at(kernel, matrices.index(batch, const(0), n)) for n in columns]
    lefts = rewrite.spread(packed(kernel.factors[0], by_k), [lanes.lane_at(kernel, row) for row in rows])
    rights = rewrite.spread(packed(kernel.factors[1], by_n), by_k)
    is_term = [k < matrices.k for k in steps.ks]
    left = [select(is_term[term], x, 0) for row in lefts for term, x in enumerate(row)]
    right = [select(is_term[term], x, 0) for term, row in enumerate(rights) for x in row]
    zeros = f"{program.type_name(dtype, 4)}(0)"
    sums = [[program.declare("sums", dtype, zeros, 4) for _ in range(quads)] for _ in rows]
    with program.looping(steps.step, [*right, *left]) as texts:
        vectors = [
            program.declare("right", dtype, program.vector(dtype, texts[at : at + 4]), 4)
            for at in range(0, len(right), 4)
        ]
        for factor, (row, term) in zip(texts[len(right) :], product(sums, range(len(steps.ks))), strict=True):
            for quad, name in enumerate(row):
                program.line(f"{name} += {factor} * {vectors[term * quads + quad]};")
    return sums
