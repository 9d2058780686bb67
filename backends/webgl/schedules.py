"""WebGL's schedules. A fragment writes one texel to each render target, and fragments never cooperate."""

from collections.abc import Sequence
from math import prod

from twinshade.shared import indices, lanes
from twinshade.shared.expr import Index, const, variable
from twinshade.shared.kernel import Kernel
from twinshade.shared.lanes import Matrices
from twinshade.shared.layout import Layout
from twinshade.shared.plan import Generated, Launch, Storage
from twinshade.shared.shapes import ceil_div

from .capabilities import Capabilities
from .glsl import GLSL


def choose_layout(kernel: Kernel) -> Layout:
    """2×2 blocks where a run of four would straddle rows and leave its lanes no index to share."""
    shape = kernel.shape
    is_odd = len(shape) > 1 and shape[-1] % 4 and min(shape[-2:]) > 1
    if is_odd and not kernel.keep_flat and not lanes.is_elementwise(kernel):
        return Layout.blocks(shape)
    return Layout.flat(kernel.size)


def per_texel(kernel: Kernel, once: bool, capabilities: Capabilities) -> Generated:
    """Maps and reductions: one draw, in which each fragment computes its four lanes."""
    program, layout = GLSL(kernel, once, capabilities), choose_layout(kernel)
    with program.main(layout.quads, capabilities.storage(kernel.dtype, layout.quads)) as texel:
        four = lanes.serial_values(kernel, lanes.quad_lanes(kernel, layout, texel))
        program.output(kernel.dtype, program.values(four))
    name = "{}, {}x{} texels".format("fragment per output" if kernel.folds else "map", *layout.tile)
    return Generated(layout, tuple(program.finish(name, [len(kernel.inputs)])))


def choose_targets(matrices: Matrices, capabilities: Capabilities) -> int:
    """Rows of sums per fragment, a render target each. More mean fewer fetches, but need a merging draw."""
    if matrices.kernel.work < 2**18 or matrices.k < 12:
        return 1
    # On an H200, eight targets are no faster than four, and two quads side by side are slower.
    return min(4 if capabilities.hardware else 8, capabilities.draw_buffers, matrices.m)


def contraction(kernel: Kernel, once: bool, capabilities: Capabilities) -> Generated:
    matrices = Matrices(kernel)
    targets = choose_targets(matrices, capabilities)
    if targets == 1:
        return Generated(matrices.layout, tuple(_finishing_draw(matrices, once, capabilities)))
    grid, dtype = _grid(matrices, targets), matrices.total.dtype
    scratch = capabilities.storage(dtype, prod(grid))
    program = GLSL(kernel, once, capabilities)
    with program.main(prod(grid), scratch) as texel:
        batch, down, quad = indices.unravel(texel, grid)
        ms, ns = [down * targets + row for row in range(targets)], [quad * 4 + lane for lane in range(4)]
        sums = program.values(matrices.products(batch, ms, ns, const(0)))
        for target in range(targets):
            program.output(dtype, sums[target * 4 : target * 4 + 4])
    first = len(kernel.inputs) + 1
    products = program.finish(f"{targets}x4 sums per fragment", range(first, first + targets))
    merge = _finishing_draw(matrices, once, capabilities, (scratch,) * targets)
    return Generated(matrices.layout, (*products, *merge), (scratch,) * targets)


def _grid(matrices: Matrices, targets: int) -> tuple[int, int, int]:
    return matrices.batch, ceil_div(matrices.m, targets), ceil_div(matrices.n, 4)


def _finishing_draw(
    matrices: Matrices, once: bool, capabilities: Capabilities, scratch: Sequence[Storage] = ()
) -> list[Launch]:
    """The draw that applies the epilogue, to sums from the scratch targets or else to its own."""
    kernel, layout = matrices.kernel, matrices.layout
    program = GLSL(kernel, once, capabilities)
    with program.main(layout.quads, capabilities.storage(kernel.dtype, layout.quads)) as texel:
        batch, m, n = matrices.locate(lanes.quad_lanes(kernel, layout, texel)[0])
        if scratch:
            sums = _gather_sums(program, matrices, scratch, (batch, m, n // 4))
        else:
            sums = matrices.products(batch, [m], [n + lane for lane in range(4)], const(0))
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
