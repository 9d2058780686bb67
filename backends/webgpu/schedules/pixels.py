"""The schedule for a map that does much work for each pixel, where pixels straddle quads, as in warping RGB.

A thread computes two whole pixels, one above the other so that their reads share cache lines. It leaves
them in workgroup memory, from where they are stored as quads.
"""

from twinshade.backends.webgpu.wgsl import WGSL
from twinshade.shared.contract import lanes
from twinshade.shared.contract.kernel import Kernel
from twinshade.shared.contract.layout import Layout
from twinshade.shared.contract.plan import Generated
from twinshade.shared.dtypes import BOOL
from twinshade.shared.expressions import indices
from twinshade.shared.expressions.expr import Expr, const, fresh, variable
from twinshade.shared.shapes import ceil_div, round_up

THREADS = 64  # on an H200, more are a little slower, as are one or four pixels for each
_COSTLY = 16  # operations on data that a pixel's channels share


def suits(kernel: Kernel) -> bool:
    if kernel.folds or len(kernel.shape) < 3 or kernel.shape[-1] not in (3, 5, 6, 7) or kernel.dtype is BOOL:
        return False
    channel = kernel.index[-1]
    shared = sum(x.data and bool(x.free) and channel not in x.free for x in kernel.expressions)
    return shared >= _COSTLY and kernel.shape[-3] >= 8 and kernel.size >= 2**16


def generate(program: WGSL) -> Generated:
    kernel, layout = program.kernel, Layout.flat(program.kernel.size)
    *outer, channels = kernel.shape
    line = round_up(outer[-1], 4)  # pixels that fill whole quads, and about a row of the picture
    dtype, quads = kernel.value.dtype, THREADS * channels // 4
    held = program.shared("pixels", dtype, 2 * THREADS * channels)

    def paired(number: Expr, length: int) -> tuple[Expr, Expr]:
        """The nth place in the even lines of `length`, and the one below it."""
        upper = number + number // length * length
        return upper, upper + length

    def at(half: int, offset: Expr) -> str:
        return f"{held}[{program.value(offset + half * THREADS * channels)}]"

    pairs = ceil_div(kernel.size // channels, 2 * line) * line
    with program.main(ceil_div(pairs, THREADS), THREADS) as (group, thread):
        places = [indices.unravel(pixel, outer) for pixel in paired(group * THREADS + thread, line)]
        own = [lanes.lane_at(kernel, [*place, const(c)]) for place in places for c in range(channels)]
        for n, text in enumerate(program.values(lanes.values(kernel, own))):
            program.line(f"{at(n // channels, thread * channels + n % channels)} = {text};")
        program.barrier()
        for item in (thread + first for first in range(0, quads, THREADS)):
            for half, quad in enumerate(paired(group * quads + item, line * channels // 4)):
                four = [program.bind(fresh(variable("lane", dtype)), at(half, item * 4 + n)) for n in range(4)]
                program.store(quad, four, *program.below(item, quads), *program.below(quad, layout.quads))
    return program.finish("map, pixels in pairs", layout)
