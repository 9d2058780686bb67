"""What contractions and windows share: a fragment computes a *strip* of texels, so that each fetch serves several.

A draw writes each texel of a strip to a render target of its own. A second draw merges the targets into the result
and applies the epilogue, so one program of either kind serves many of the other.

    a line of the result     a b c d e f      target 0:  a e
    in strips of four       [a b c d][e f]    target 1:  b f
                                              target 2:  c .
                                              target 3:  d .
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import NamedTuple

from twinshade.backends.webgl.capabilities import Capabilities
from twinshade.backends.webgl.glsl import GLSL
from twinshade.shared.contract import lanes
from twinshade.shared.contract.kernel import Kernel
from twinshade.shared.contract.layout import Layout
from twinshade.shared.contract.plan import Launch, Storage
from twinshade.shared.dtypes import DType
from twinshade.shared.expressions import indices, rewrite
from twinshade.shared.expressions.expr import Expr, Index, const, limit_of
from twinshade.shared.shapes import ceil_div, round_up

from .kinds import Slide

MOST_TAPS = 7


def find_slide(kernel: Kernel, along: Expr, roots: Sequence[Expr]) -> Slide | None:
    """Whether a step of the index `along` reads what a step of one or two taps does, as in a convolution."""
    position, axis = kernel.main_position(roots), kernel.axis
    if position is None or axis is None or position.data or limit_of(axis) is not None:
        return None
    moved = rewrite.substitute(position, {axis: const(0), along: const(1)})
    digits = [x for x in rewrite.walk(roots) if x.kind in ("quotient", "remainder") and x.args[0] is axis]
    spans = [span for span in sorted({kernel.extent, *(x.value for x in digits)}) if kernel.extent % span == 0]
    for span in spans:
        for stride in (1, 2):
            for taps in range(stride + 1, MOST_TAPS + 1):
                tap = {axis: const(span // taps * stride), along: const(0)}
                if span % taps == 0 and rewrite.substitute(position, tap) is moved:
                    return Slide(taps, span // taps)
    return None


class Cut(NamedTuple):
    """A result as `lines` of `length` rows of `quads`, and its lines cut into strips of `rows`."""

    lines: int
    length: int
    quads: int
    rows: int

    @property
    def grid(self) -> tuple[int, int, int]:
        return self.lines, ceil_div(self.length, self.rows), self.quads

    def scratch(self, kernel: Kernel, capabilities: Capabilities) -> tuple[Storage, ...]:
        """llvmpipe runs every side of a branch, so there the targets are the layers of one texture."""
        target = capabilities.storage(kernel.folds[0].totals[0].dtype, prod(self.grid))
        if capabilities.hardware:
            return (target,) * self.rows
        in_blocks = round_up(prod(self.grid), 2 * target.width)
        return (capabilities.storage(target.dtype, in_blocks)._replace(layers=self.rows),)


def scratch_numbers(kernel: Kernel, scratch: Sequence[Storage]) -> range:
    return range(len(kernel.inputs) + 1, len(kernel.inputs) + 1 + len(scratch))


@contextmanager
def strip_main(program: GLSL, cut: Cut, target: Storage, slides: bool, span: int = 1) -> Iterator[Index]:
    """The entry point of the first draw, with this fragment's line, first row and run of `span` quads."""
    with program.main(prod(cut.grid), target) as texel:
        line, strip, run = program.digits(texel, (*cut.grid[:2], cut.quads // span), span)
        first = strip * cut.rows
        if slides:  # with a strip's range to spare at each end, windows test the same bounds at every length
            first = program.named("first", first + cut.rows, cut.length + 3 * cut.rows) - cut.rows
        yield line, first, run


def packed(x: Expr, neighbours: Sequence[lanes.Lane]) -> Index:
    """`x` at neighbours that are likely to share fetches. Finding those once, and not for each row, plans sooner."""
    return lanes.pack_loads([value for (value,) in rewrite.spread([x], neighbours)])


def merging_draw(
    kernel: Kernel,
    once: bool,
    capabilities: Capabilities,
    layout: Layout,
    cut: Cut,
    row_of: Callable[[lanes.Lane], Expr],
) -> tuple[Launch, ...]:
    """`row_of` numbers an element's row among those of all lines."""
    program, scratch = GLSL(kernel, once, capabilities), cut.scratch(kernel, capabilities)
    with program.main(layout.quads, capabilities.storage(kernel.dtype, layout.quads), is_short=True) as texel:
        four = lanes.quad_lanes(kernel, layout, texel)
        program.leave_if(lanes.is_idle(four))
        program.textures.update(zip(scratch_numbers(kernel, scratch), ((x.dtype, x) for x in scratch), strict=True))
        gather = _from_textures if capabilities.hardware else _from_layers
        gather(program, cut, row_of(four[0]), texel % cut.quads, scratch[0].dtype)
        totals = program.components("totals", scratch[0].dtype)
        four = lanes.with_totals(four, kernel.folds[0], [(total,) for total in totals])
        program.output(kernel.dtype, program.values(lanes.values(kernel, four)))
    return program.finish("merge targets", [len(kernel.inputs)], is_light=True)


def _from_textures(program: GLSL, cut: Cut, row: Expr, quad: Expr, dtype: DType) -> None:
    line, row = indices.unravel(row, (cut.lines, cut.length))
    program.line(f"int at = {program.value(indices.ravel((line, row // cut.rows, quad), cut.grid))};")
    program.line(f"int target = {program.value(row % cut.rows)};")
    program.line(f"{program.type_name(dtype, 4)} totals;")
    for target in range(cut.rows):
        program.fetched.add(number := len(program.kernel.inputs) + 1 + target)
        test = f"if (target == {target}) " if target < cut.rows - 1 else ""
        program.line(f"{'else ' if target else ''}{test}totals = fetch{number}(at);")


def _from_layers(program: GLSL, cut: Cut, row: Expr, quad: Expr, dtype: DType) -> None:
    """The text is the same for one line as for many, and whether or not its last strip is whole."""
    row = program.named("row", row, (cut.lines + 1) * cut.length)
    line, spare = program.value(row // cut.length), program.size(-cut.length % cut.rows)
    program.line(f"uint padded = uint({program.value(row)} + ({line}) * {spare});")
    program.line(f"int at = int(padded / {cut.rows}u) * {program.size(cut.quads)} + ({program.value(quad)});")
    program.fetched.add(number := len(program.kernel.inputs) + 1)
    program.line(f"at = {program.call('block_place', ['at', program.size(program.textures[number][1].width)])};")
    program.line(f"{program.type_name(dtype, 4)} totals = fetch{number}(at, int(padded % {cut.rows}u));")
