"""WebGL's schedule for maps and reductions. A fragment writes one texel."""

from collections.abc import Sequence
from dataclasses import replace

from twinshade.backends.webgl.capabilities import Capabilities
from twinshade.backends.webgl.glsl import GLSL
from twinshade.shared.contract import lanes
from twinshade.shared.contract.kernel import Kernel, Operand
from twinshade.shared.contract.layout import Layout
from twinshade.shared.contract.plan import Generated
from twinshade.shared.definitions.forms import Slot, load
from twinshade.shared.definitions.op import index_of
from twinshade.shared.dtypes import as_stored, is_wide
from twinshade.shared.expressions import indices
from twinshade.shared.expressions.expr import Expr, Index
from twinshade.shared.expressions.simplify import words

from .kinds import Texels


def choose_layout(kernel: Kernel) -> Layout:
    """Where a run of four would straddle rows, and its lanes share no index: 2×2 blocks, or a row of three each."""
    shape = kernel.shape
    is_odd = len(shape) > 1 and shape[-1] % 4 and min(shape[-2:]) > 1
    if is_odd and not (kernel.keep_flat or kernel.more or is_wide(kernel.dtype)) and not lanes.is_elementwise(kernel):
        return Layout.rows(kernel.size, 3) if shape[-1] == 3 else Layout.blocks(shape)
    return Layout.flat(kernel.size)


def per_texel(kernel: Kernel, once: bool, capabilities: Capabilities, layout: Layout | None = None) -> Generated:
    """Maps and reductions: one draw, in which each fragment computes its four lanes."""
    program, layout = GLSL(kernel, once, capabilities), layout or choose_layout(kernel)
    texels = as_stored(kernel.dtype, layout.quads)[1]
    with program.main(texels, capabilities.storage(kernel.dtype, layout.quads)) as texel:
        own = _flat_lanes(kernel, texel) if is_wide(kernel.dtype) else lanes.quad_lanes(kernel, layout, texel)
        program.leave_if(lanes.is_idle(own))
        _write(program, lanes.output_values(kernel, own))
    name = "{}, {}x{} texels".format("fragment per output" if kernel.folds else "map", *layout.tile)
    return Generated(layout, program.finish(name, [len(kernel.inputs) + n for n in range(len(kernel.outputs))]))


def _flat_lanes(kernel: Kernel, texel: Expr) -> list[lanes.Lane]:
    """A texel holds four lanes, or the words of two wide ones."""
    count = 2 if is_wide(kernel.dtype) else 4
    return [lanes.lane_at(kernel, indices.unravel(texel * count + n, kernel.shape)) for n in range(count)]


def _write(program: GLSL, outputs: Sequence[Index]) -> None:
    values = [value for own in outputs for value in own]
    texts = program.values([word for value in values for word in words(value)] if is_wide(values[0].dtype) else values)
    for number, (dtype, _) in enumerate(program.kernel.outputs):
        program.output(as_stored(dtype, 0)[0], texts[4 * number : 4 * number + 4])


def generate(kernel: Kernel, once: bool, capabilities: Capabilities, _: Texels) -> Generated:
    return (per_texel if kernel.place is None else _patch)(kernel, once, capabilities)


def _patch(kernel: Kernel, once: bool, capabilities: Capabilities) -> Generated:
    """A point for each row, so that the draw touches no other texel."""
    program, layout = GLSL(kernel, once, capabilities), kernel.into
    assert layout is not None
    storage = capabilities.storage(kernel.dtype, layout.quads)
    texels = as_stored(kernel.dtype, 1)[1]  # in a quad

    def place(point: Expr) -> Expr:
        return lanes.patch_parts(kernel, point // texels)[0] * texels + point % texels

    with program.points(kernel.shape[0] * texels, layout.quads * texels, storage, place) as point:
        _write(program, [lanes.values(kernel, _flat_lanes(kernel, point))])
    return Generated(layout, program.finish("patch", [len(kernel.inputs)]))


def copied_back(kernel: Kernel, drawn: Generated, once: bool, capabilities: Capabilities) -> Generated:
    """A draw cannot read its own target. So outputs that are also inputs are `drawn` aside, and then copied."""
    first, count, layout = len(kernel.inputs), len(kernel.outputs), drawn.layout
    aside = first + count + len(drawn.scratch)
    numbers = [*range(first), *range(aside, aside + count), *range(first + count, aside)]
    shape = (layout.quads * 4,)
    index, operands = index_of(shape), tuple(Operand(dtype, Layout.flat(shape[0])) for dtype, _ in kernel.outputs)
    head, *more = ((x.dtype, load(Slot(n, x.dtype), index)) for n, x in enumerate(operands))
    copy = Kernel(kernel.ops, shape, head[0], operands, index, head[1], more=tuple(more))
    back = [*range(aside, aside + count), *range(first, first + count)]
    launches = (
        *(launch.renumbered(numbers) for launch in drawn.launches),
        *(replace(x.renumbered(back), schedule="copy back") for x in per_texel(copy, once, capabilities).launches),
    )
    return Generated(
        layout, launches, (*drawn.scratch, *(capabilities.storage(x.dtype, layout.quads) for x in operands))
    )
