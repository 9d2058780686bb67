"""WebGL's schedule for contractions, whose cost is the number of fetches.

A fragment keeps several rows of sums, so that each fetch serves many, and writes each row to a render
target of its own. A second draw merges the targets and applies the epilogue.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from twinshade.backends.webgl.capabilities import Capabilities
from twinshade.backends.webgl.glsl import GLSL
from twinshade.backends.webgl.schedules.maps import per_texel
from twinshade.shared.contract import lanes
from twinshade.shared.contract.kernel import Kernel
from twinshade.shared.contract.lanes import Matrices
from twinshade.shared.contract.layout import Layout
from twinshade.shared.contract.plan import Generated, Launch, Storage
from twinshade.shared.definitions.forms import Slot, load
from twinshade.shared.definitions.op import index_of
from twinshade.shared.expressions import indices, rewrite
from twinshade.shared.expressions.expr import Expr, Index, const, counter, variable
from twinshade.shared.shapes import ceil_div


def contraction(kernel: Kernel, once: bool, capabilities: Capabilities) -> Generated:
    matrices = Matrices(kernel)
    targets = _choose_targets(matrices, capabilities)
    if targets == 1:
        return Generated(matrices.layout, _finishing_draw(matrices, once, capabilities))
    scratch = (capabilities.storage(matrices.total.dtype, prod(_grid(matrices, targets))),) * targets
    merge = _finishing_draw(matrices, once, capabilities, scratch)
    slot = _loose_pixels(matrices, capabilities)
    if slot is None:
        return Generated(matrices.layout, _product_draw(matrices, once, capabilities, scratch) + merge, scratch)
    spare, operand = len(kernel.inputs) + 1 + targets, kernel.inputs[slot.number]
    layout = Layout.rows(operand.layout.size, 3)
    packing = _packing_draw(kernel, slot, layout, once, capabilities)
    products = _product_draw(Matrices(_reading(kernel, slot, layout)), once, capabilities, scratch)
    launches = (
        *(replace(x, writes=(spare,)) for x in packing),
        *(replace(x, reads=tuple(spare if n == slot.number else n for n in x.reads)) for x in products),
        *merge,
    )
    return Generated(matrices.layout, launches, (*scratch, capabilities.storage(operand.dtype, layout.quads)))


def _choose_targets(matrices: Matrices, capabilities: Capabilities) -> int:
    if matrices.kernel.work < 2**18 or matrices.k < 12:
        return 1
    # On an H200, eight targets are no faster than four, and two quads side by side are slower.
    return min(4 if capabilities.hardware else 8, capabilities.draw_buffers, matrices.m)


def _grid(matrices: Matrices, targets: int) -> tuple[int, int, int]:
    return matrices.batch, ceil_div(matrices.m, targets), ceil_div(matrices.n, 4)


def _starts_at_multiples(matrices: Matrices, run: int, multiple: int) -> bool:
    """Whether each run of so many terms starts at a multiple of `multiple` in the left factor's main input."""
    position = matrices.kernel.main_position(matrices.kernel.factors[:1])
    if position is None or matrices.k % run:
        return False
    start = rewrite.substitute(position, {matrices.axis: counter("run", matrices.k // run) * run})
    return start % multiple is const(0)


def _sums(matrices: Matrices, batch: Expr, ms: Sequence[Expr], n: Expr) -> Index:
    """Four sums for each of `ms`. A step takes as many terms as a texel of the left factor holds."""
    run = 3 if _starts_at_multiples(matrices, 3, 4) else 4
    return matrices.products(batch, ms, [n + lane for lane in range(4)], const(0), run=run)


def _loose_pixels(matrices: Matrices, capabilities: Capabilities) -> Slot | None:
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
    inputs = tuple(x._replace(layout=layout) if n == slot.number else x for n, x in enumerate(kernel.inputs))
    return replace(kernel, inputs=inputs, factors=(left, kernel.factors[1]))


def _product_draw(
    matrices: Matrices, once: bool, capabilities: Capabilities, scratch: Sequence[Storage]
) -> tuple[Launch, ...]:
    kernel, targets = matrices.kernel, len(scratch)
    program, grid = GLSL(kernel, once, capabilities), _grid(matrices, targets)
    with program.main(prod(grid), scratch[0]) as texel:
        batch, down, quad = indices.unravel(texel, grid)
        sums = program.values(_sums(matrices, batch, [down * targets + row for row in range(targets)], quad * 4))
        for target in range(targets):
            program.output(matrices.total.dtype, sums[target * 4 : target * 4 + 4])
    first = len(kernel.inputs) + 1
    return program.finish(f"{targets}x4 sums per fragment", range(first, first + targets))


def _finishing_draw(
    matrices: Matrices, once: bool, capabilities: Capabilities, scratch: Sequence[Storage] = ()
) -> tuple[Launch, ...]:
    """The draw that applies the epilogue, to sums from the scratch targets or else to its own."""
    kernel, layout = matrices.kernel, matrices.layout
    program = GLSL(kernel, once, capabilities)
    with program.main(layout.quads, capabilities.storage(kernel.dtype, layout.quads)) as texel:
        batch, m, n = matrices.locate(lanes.quad_lanes(kernel, layout, texel)[0])
        sums = (
            _gather_sums(program, matrices, scratch, (batch, m, n // 4)) if scratch else _sums(matrices, batch, [m], n)
        )
        program.output(kernel.dtype, program.values(matrices.finish(batch, m, n // 4, sums)[1]))
    name = "merge targets" if scratch else "1x4 sums per fragment"
    return program.finish(name, [len(kernel.inputs)], is_light=bool(scratch))


def _gather_sums(program: GLSL, matrices: Matrices, scratch: Sequence[Storage], place: Index) -> Index:
    (batch, m, quad), targets, dtype = place, len(scratch), matrices.total.dtype
    program.line(f"int at = {program.value(indices.ravel((batch, m // targets, quad), _grid(matrices, targets)))};")
    program.line(f"int target = {program.value(m % targets)};")
    program.line(f"{program.type_name(dtype, 4)} sums;")
    for target, storage in enumerate(scratch):
        number = len(matrices.kernel.inputs) + 1 + target
        program.textures[number] = (dtype, storage)
        program.fetched.add(number)
        test = f"if (target == {target}) " if target < targets - 1 else ""
        program.line(f"{'else ' if target else ''}{test}sums = fetch{number}(at);")
    return tuple(program.bind(variable(f"sum_{lane}", dtype), f"sums.{lane}") for lane in "xyzw")
