"""WebGL's schedule for reductions over windows that overlap, such as a depthwise convolution's."""

from math import prod

from twinshade.backends.webgl.capabilities import Capabilities
from twinshade.backends.webgl.glsl import GLSL
from twinshade.shared.contract import lanes
from twinshade.shared.contract.kernel import Kernel
from twinshade.shared.contract.layout import Layout
from twinshade.shared.contract.plan import Generated
from twinshade.shared.definitions.fold import Fold
from twinshade.shared.dtypes import BOOL
from twinshade.shared.expressions import indices, rewrite
from twinshade.shared.expressions.expr import Expr, const, fresh

from .kinds import Windows
from .strips import Cut, find_slide, merging_draw, packed, scratch_numbers, strip_main


def generate(kernel: Kernel, once: bool, capabilities: Capabilities, schedule: Windows) -> Generated:
    *outer, length, channels = kernel.shape
    cut, layout = Cut(prod(outer), length, channels // 4, schedule.rows), Layout.flat(kernel.size)
    program, scratch = GLSL(kernel, once, capabilities), cut.scratch(kernel, capabilities)
    assert kernel.axis is not None
    with strip_main(program, cut, scratch[0], slides=True) as (line, first, quad):
        start = indices.unravel(line, outer)
        strip = [lanes.lane_at(kernel, (*start, first + row, quad * 4)) for row in range(cut.rows)]
        program.leave_if(lanes.is_idle(strip[:1]))
        totals = lanes.partial_totals(_of_quad(kernel, quad), kernel.axis, strip, schedule.taps, const(0))
        texts = program.values([total for row in totals for total in row])
        for at in range(0, len(texts), 4):
            program.output(scratch[0].dtype, texts[at : at + 4])
    windows = program.finish(f"{cut.rows} windows per fragment", scratch_numbers(kernel, scratch))

    def row_of(lane: lanes.Lane) -> Expr:
        return indices.ravel([lane.get(var, var) for var in kernel.index[:-1]], kernel.shape[:-1])

    return Generated(layout, windows + merging_draw(kernel, once, capabilities, layout, cut, row_of), scratch)


def _of_quad(kernel: Kernel, quad: Expr) -> Fold:
    """The folds of a quad's four channels as one."""
    fold, channels = kernel.folds[0], [{kernel.index[-1]: quad * 4 + lane} for lane in range(4)]
    left, right = (tuple(fresh(x) for _ in channels) for (x,) in (fold.left, fold.right))
    merged = tuple(fold.merge([a], [b])[0] for a, b in zip(left, right, strict=True))
    return Fold(packed(fold.terms[0], channels), fold.starts * 4, left, right, merged, fold.totals * 4)


def window_taps(kernel: Kernel) -> int | None:
    """The width of a window that slides along the last axis but one, over channels that fill whole quads."""
    if len(kernel.terms) != 1 or len(kernel.shape) < 2 or kernel.shape[-1] % 4 or kernel.shape[-2] == 1:
        return None
    if kernel.terms[0].dtype is BOOL or rewrite.trips(kernel.terms):
        return None
    slide = find_slide(kernel, kernel.index[-2], kernel.terms)
    return slide.taps if slide and slide.depth == 1 else None
