"""WebGL's schedules. A fragment writes one texel to each render target, and fragments never cooperate."""

from twinshade.shared import indices, lanes
from twinshade.shared.expr import Expr, const, variable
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


def choose_tile(matrices: Matrices, capabilities: Capabilities) -> tuple[int, int]:
    """Rows and quads of sums per fragment. More targets mean fewer fetches, but then need a merging draw."""
    if matrices.kernel.work < 2**18 or matrices.k < 12:
        return 1, 1
    # On an H200, eight targets are no faster than four.
    return min(4 if capabilities.hardware else 8, capabilities.draw_buffers, matrices.m), 1


def contraction(kernel: Kernel, once: bool, capabilities: Capabilities) -> Generated:
    matrices = Matrices(kernel)
    height, width = choose_tile(matrices, capabilities)
    if height * width == 1:
        return Generated(matrices.layout, tuple(_finishing_draw(matrices, once, capabilities)))
    grid = _grid(matrices, height, width)
    texels = grid[0] * grid[1] * grid[2]
    dtype = matrices.total.dtype
    scratch = capabilities.storage(dtype, texels)
    program = GLSL(kernel, once, capabilities)
    with program.main(texels, scratch) as texel:
        batch, down, across = indices.unravel(texel, grid)
        ms = [down * height + row for row in range(height)]
        ns = [across * width * 4 + lane for lane in range(width * 4)]
        sums = program.values(matrices.products(batch, ms, ns, const(0)))
        for target in range(height * width):
            program.output(dtype, sums[target * 4 : target * 4 + 4])
    first = len(kernel.inputs) + 1
    products = program.finish(f"{height}x{width * 4} sums per fragment", range(first, first + height * width))
    merge = _finishing_draw(matrices, once, capabilities, (height, width), scratch)
    return Generated(matrices.layout, (*products, *merge), (scratch,) * (height * width))


def _grid(matrices: Matrices, height: int, width: int) -> tuple[int, int, int]:
    return matrices.batch, ceil_div(matrices.m, height), ceil_div(matrices.n, width * 4)


def _finishing_draw(
    matrices: Matrices,
    once: bool,
    capabilities: Capabilities,
    tile: tuple[int, int] = (1, 1),
    scratch: Storage | None = None,
) -> list[Launch]:
    """The draw that applies the epilogue, to sums from the scratch targets or else to its own."""
    kernel, layout = matrices.kernel, matrices.layout
    program = GLSL(kernel, once, capabilities)
    with program.main(layout.quads, capabilities.storage(kernel.dtype, layout.quads)) as texel:
        four = lanes.quad_lanes(kernel, layout, texel)
        batch, m, n = matrices.locate(four[0])
        if scratch is None:
            sums = matrices.products(batch, [m], [n + lane for lane in range(4)], const(0))
        else:
            sums = _gather_sums(program, matrices, tile, scratch, (batch, m, n // 4))
        program.output(kernel.dtype, program.values(matrices.finish(batch, m, n // 4, sums)[1]))
    name = "1x4 sums per fragment" if scratch is None else "merge targets"
    return program.finish(name, [len(kernel.inputs)], is_light=scratch is not None)


def _gather_sums(
    program: GLSL, matrices: Matrices, tile: tuple[int, int], scratch: Storage, place: tuple[Expr, Expr, Expr]
) -> tuple[Expr, ...]:
    (height, width), (batch, m, quad), dtype = tile, place, matrices.total.dtype
    texel = indices.ravel((batch, m // height, quad // width), _grid(matrices, height, width))
    program.line(f"int at = {program.value(texel)};")
    program.line(f"int target = {program.value(m % height * width + quad % width)};")
    program.line(f"{program.type_name(dtype, 4)} sums;")
    for target in range(height * width):
        number = len(matrices.kernel.inputs) + 1 + target
        program.textures[number] = (dtype, scratch)
        program.fetched.add(number)
        test = f"if (target == {target}) " if target < height * width - 1 else ""
        program.line(f"{'else ' if target else ''}{test}sums = fetch{number}(at);")
    return tuple(program.bind(variable(f"sum_{lane}", dtype), f"sums.{lane}") for lane in "xyzw")
