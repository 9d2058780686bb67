"""WebGL's schedule for maps and reductions. A fragment writes one texel, and fragments never cooperate."""

from twinshade.backends.webgl.capabilities import Capabilities
from twinshade.backends.webgl.glsl import GLSL
from twinshade.shared.contract import lanes
from twinshade.shared.contract.kernel import Kernel
from twinshade.shared.contract.layout import Layout
from twinshade.shared.contract.plan import Generated


def choose_layout(kernel: Kernel) -> Layout:
    """Where a run of four would straddle rows, and its lanes share no index: 2×2 blocks, or a row of three each."""
    shape = kernel.shape
    is_odd = len(shape) > 1 and shape[-1] % 4 and min(shape[-2:]) > 1
    if is_odd and not kernel.keep_flat and not lanes.is_elementwise(kernel):
        return Layout.rows(kernel.size, 3) if shape[-1] == 3 else Layout.blocks(shape)
    return Layout.flat(kernel.size)


def per_texel(kernel: Kernel, once: bool, capabilities: Capabilities, layout: Layout | None = None) -> Generated:
    """Maps and reductions: one draw, in which each fragment computes its four lanes."""
    program, layout = GLSL(kernel, once, capabilities), layout or choose_layout(kernel)
    with program.main(layout.quads, capabilities.storage(kernel.dtype, layout.quads)) as texel:
        four = lanes.serial_values(kernel, lanes.quad_lanes(kernel, layout, texel))
        program.output(kernel.dtype, program.values(four))
    name = "{}, {}x{} texels".format("fragment per output" if kernel.folds else "map", *layout.tile)
    return Generated(layout, program.finish(name, [len(kernel.inputs)]))
