"""The schedule for a map that does much work for each pixel, where pixels straddle quads, as in warping RGB.

A thread computes two whole pixels, one above the other so that their reads share cache lines. It leaves
them in workgroup memory, from where they are stored as quads.
"""

from twinshade.backends.webgpu.wgsl import WGSL
from twinshade.shared.contract import lanes
from twinshade.shared.contract.layout import Layout
from twinshade.shared.contract.plan import Generated
from twinshade.shared.expressions import indices
from twinshade.shared.expressions.expr import Expr, const, fresh, variable
from twinshade.shared.shapes import ceil_div, round_up

from .kinds import ShortRows


def generate(program: WGSL, schedule: ShortRows) -> Generated:
    threads = schedule.threads
    kernel, layout = program.kernel, Layout.flat(program.kernel.size)
    *outer, channels = kernel.shape
    line = round_up(outer[-1], 4)  # pixels that fill whole quads, and about a row of the picture
    dtype, quads = kernel.value.dtype, threads * channels // 4
    held = program.shared("pixels", dtype, 2 * threads * channels)

    def paired(number: Expr, length: int) -> tuple[Expr, Expr]:
        """The nth place in the even lines of `length`, and the one below it."""
        upper = number + number // length * length
        return upper, upper + length

    def at(half: int, offset: Expr) -> str:
        return f"{held}[{program.value(offset + half * threads * channels)}]"

    pairs = ceil_div(kernel.size // channels, 2 * line) * line
    with program.main(ceil_div(pairs, threads), threads) as (group, thread):
        places = [indices.unravel(pixel, outer) for pixel in paired(group * threads + thread, line)]
        own = [lanes.lane_at(kernel, [*place, const(c)]) for place in places for c in range(channels)]
        for n, text in enumerate(program.values(lanes.values(kernel, own))):
            program.line(f"{at(n // channels, thread * channels + n % channels)} = {text};")
        program.barrier()
        for item in (thread + first for first in range(0, quads, threads)):
            for half, quad in enumerate(paired(group * quads + item, line * channels // 4)):
                four = [program.bind(fresh(variable("lane", dtype)), at(half, item * 4 + n)) for n in range(4)]
                program.store(quad, four, *program.below(item, quads), *program.below(quad, layout.quads))
    return program.finish("map, pixels in pairs", layout)
