"""Schedules for a contraction. Each thread keeps a tile of sums in registers.

direct   reads both factors straight from memory. A team of threads may split k, which keeps a
         large GPU busy on a small product. With no team it has no barrier, which suits a processor.
staged   passes both factors through workgroup memory, fetching the next slab during the products.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import reduce
from math import prod
from operator import and_
from typing import NamedTuple

from twinshade.backends.webgpu.wgsl import WGSL, in_series
from twinshade.shared.contract.lanes import Matrices, steps_over, terms_per_fetch
from twinshade.shared.contract.plan import Generated
from twinshade.shared.definitions.fold import Fold
from twinshade.shared.dtypes import FLOAT16
from twinshade.shared.expressions import indices
from twinshade.shared.expressions.expr import Expr, Index, const, counter, variable
from twinshade.shared.expressions.scalar import is_finite
from twinshade.shared.shapes import ceil_div

from .kinds import Direct, Staged
from .maps import task_of
from .staging import Factor, Product, Slab


def generate(program: WGSL, tiling: Direct | Staged) -> Generated:
    matrices, parts = Matrices(program.kernel), tiling.parts if isinstance(tiling, Staged) else 1
    part = declare_part(program, parts)
    with finish_function(program, matrices, tiling.block) as (place, sums):
        if isinstance(tiling, Staged) and tiling.half:
            four, share = [place.quad * 4 + lane for lane in range(4)], (part, parts, tiling.depth)
            sums = list(
                without_overflow(program, sums, lambda: matrices.serial_sums(place.batch, place.row, four, *share))
            )
        keep(program, matrices, place, sums, part, parts)
    (rows, columns), threads = tiling.block, tiling.threads
    grid = (matrices.batch, ceil_div(matrices.m, rows), ceil_div(matrices.n, columns), parts)
    with program.main(prod(grid), threads) as (group, thread):
        batch, down, across, own = indices.unravel(group, grid)
        corner = Place(batch, down * rows, across * (columns // 4))
        program.leave_if(matrices.is_idle((batch, down * rows, across * columns), rows, columns))
        if parts > 1:
            program.line(f"part = {program.value(own)};")
        if isinstance(tiling, Staged):
            _staged(program, matrices, tiling, corner, own, thread)
        else:
            _direct(program, matrices, tiling, corner, thread)
    made = program.finish(str(tiling), matrices.layout)
    return merged(program, matrices, made, Fold.sum(*[matrices.total] * 4), parts)


class Place(NamedTuple):
    """A quad of the result, such as the corner at which a workgroup's block starts."""

    batch: Expr
    row: Expr
    quad: Expr


@contextmanager
def finish_function(program: WGSL, matrices: Matrices, block: tuple[int, int]) -> Iterator[tuple[Place, list[Expr]]]:
    """What becomes of one quad of sums, written once. The body gets its batch, row and quad, and its totals."""
    dtype, quads = matrices.total.dtype, ceil_div(matrices.n, 4)
    others = [f"total{n}" for n in range(1, len(matrices.kernel.folds[0].totals))]
    totals = ", ".join([f"sums: {program.type_name(dtype, 4)}", *(f"{name}: f32" for name in others)])
    with program.block(f"fn finish(batch: i32, row: i32, quad: i32, {totals})"):
        outside = [f"row >= {program.size(matrices.m)}"] if matrices.m % block[0] else []
        outside += [f"quad >= {program.number(quads, 'shape')}"] if quads * 4 % block[1] else []
        if outside:
            program.line(f"if ({' || '.join(outside)}) {{ return; }}")
        extents = {"batch": matrices.batch, "row": matrices.m, "quad": quads}
        texts = [*(f"sums.{lane}" for lane in "xyzw"), *others]
        batch, row, quad = (program.bind(counter(name, n), name) for name, n in extents.items())
        yield Place(batch, row, quad), [program.bind(variable(text, dtype), text) for text in texts]
    program.line("")


def without_overflow(program: WGSL, sums: Sequence[Expr], again: Callable[[], Sequence[Expr]]) -> Index:
    """Sums that were run in float16, or where one is not finite, the same made `again` in float32."""
    safe = program.named("safe", sums, mutable=True)
    with program.block(f"if ({program.value(~reduce(and_, map(is_finite, sums)))})"):
        program.assign(safe, again())
    return safe


def declare_part(program: WGSL, parts: int) -> Expr:
    if parts == 1:
        return const(0)
    program.line("var<private> part: i32;")
    return program.bind(counter("part", parts), "part")


def _place_of_totals(matrices: Matrices, part: Expr, parts: int, place: Place, count: int) -> Expr:
    """The first of the vectors that hold one part's `count` totals for a quad."""
    return ceil_div(count, 4) * indices.ravel(
        (part, *place), (parts, matrices.batch, matrices.m, ceil_div(matrices.n, 4))
    )


def keep(program: WGSL, matrices: Matrices, place: Place, totals: Sequence[Expr], part: Expr, parts: int) -> None:
    """Store a quad's result, or one part's totals for it."""
    if parts == 1:
        program.store(*matrices.finish(*place, totals[:4], *totals[4:]))
        return
    dtype, first = matrices.total.dtype, _place_of_totals(matrices, part, parts, place, len(totals))
    program.array("partials", 1, program.type_name(dtype, 4), is_written=True)
    for n in range(0, len(totals), 4):
        at, *texts = program.values([first + n // 4, *[*totals, *totals][n : n + 4]])
        program.line(f"partials[{at}] = {program.vector(dtype, texts)};")


def merged(program: WGSL, matrices: Matrices, made: Generated, fold: Fold, parts: int) -> Generated:
    """After `made`, a launch that merges the parts, if they are several. `fold` has the totals of a quad."""
    if parts == 1:
        return made
    program, count = program.another(), len(fold.starts)
    program.array("partials", 1, program.type_name(matrices.total.dtype, 4))
    with task_of(program, matrices.layout.quads, 64) as task:
        place = Place(*indices.unravel(task, (matrices.batch, matrices.m, ceil_div(matrices.n, 4))))
        program.leave_if(matrices.is_idle((place.batch, place.row, place.quad * 4), 1, 4))
        totals = []
        for part in range(parts):
            first = _place_of_totals(matrices, const(part), parts, place, count)
            spots = [program.value(first + n) for n in range(ceil_div(count, 4))]
            vectors = [program.declare("partial", matrices.total.dtype, f"partials[{at}]", 4) for at in spots]
            texts = [f"{vector}.{lane}" for vector in vectors for lane in "xyzw"][:count]
            totals.append(tuple(program.bind(variable(text, matrices.total.dtype), text) for text in texts))
        while len(totals) > 1:  # as a tree, whose branches need not wait for each other
            totals = [*totals[2:], fold.merge(*totals[:2])]
        program.store(*matrices.finish(*place, totals[0][:4], *totals[0][4:]))
    nbytes = 4 * matrices.total.dtype.itemsize * ceil_div(count, 4) * matrices.layout.quads * parts
    return in_series([made, program.finish("merge of parts", matrices.layout, is_brief=True)], nbytes)


def call_finish(program: WGSL, corner: Place, places: Sequence[tuple[Expr, Expr]], totals: Sequence[str]) -> None:
    spots = [x for row, quad in places for x in (corner.batch, corner.row + row, corner.quad + quad)]
    texts = program.values(spots)
    for n, text in enumerate(totals):
        program.line(f"finish({', '.join(texts[3 * n : 3 * n + 3])}, {text});")


def _direct(program: WGSL, matrices: Matrices, tiling: Direct, corner: Place, thread: Expr) -> None:
    dtype, (height, width), (down, across) = matrices.total.dtype, tiling.tile, tiling.tiles
    member, y, x = indices.unravel(thread, (tiling.team, down, across))

    def place(y: Expr, x: Expr, number: Expr) -> tuple[Expr, Expr]:
        """The row and quad, within the block, of one of a thread's quads."""
        return y * height + number // (width // 4), number % (width // 4) * across + x

    count = height * width // 4
    places = [place(y, x, const(number)) for number in range(count)]
    ms = [corner.row + row for row, _ in places[:: width // 4]]
    ns = [(corner.quad + quad) * 4 + lane for _, quad in places[: width // 4] for lane in range(4)]
    texts = program.values(matrices.products(corner.batch, ms, ns, member, tiling.team, tiling.run))
    sums = [program.vector(dtype, texts[4 * n : 4 * n + 4]) for n in range(count)]
    if tiling.team == 1:
        call_finish(program, corner, places, sums)
        return
    # Every thread leaves its sums in workgroup memory, and then adds up and finishes a share of them.
    tiles = down * across
    partials = program.shared("partials", dtype, count * tiling.threads, 4)
    for n, text in enumerate(sums):
        program.line(f"{partials}[{program.value((member * count + n) * tiles + thread % tiles)}] = {text};")
    program.barrier()
    with program.block(f"for (var item = thread; item < {count * tiles}; item += {tiling.threads})"):
        item = program.bind(counter("item", count * tiles), "item")
        program.line(f"var sums = {partials}[item];")
        with program.block(f"for (var other = 1; other < {tiling.team}; other++)"):
            program.line(f"sums += {partials}[other * {count * tiles} + item];")
        number, y, x = indices.unravel(item, (count, down, across))
        call_finish(program, corner, [place(y, x, number)], ["sums"])


def factor_of(matrices: Matrices, side: int, corner: Place, k_of: Callable[[Expr], Expr]) -> Factor:
    first = corner.quad * 4 if side else corner.row
    along = matrices.runs_along_k(side) or (side == 0 and not matrices.runs_across_k(0))
    run = terms_per_fetch(matrices.kernel, matrices.kernel.factors[side]) if along else 0
    return Factor(lambda places: matrices.elements(side, corner.batch, [(first + i, k_of(k)) for i, k in places]), run)


def _staged(program: WGSL, matrices: Matrices, tiling: Staged, corner: Place, part: Expr, thread: Expr) -> None:
    product, dtype = Product(program, tiling, thread), FLOAT16 if tiling.half else matrices.total.dtype

    def k_of(k: Expr) -> Expr:
        return (k // tiling.depth * tiling.parts + part) * tiling.depth + k % tiling.depth

    slabs = [Slab(product, side, factor_of(matrices, side, corner, k_of), dtype) for side in (0, 1)]
    sums = product.zeros("sum", matrices.total.dtype)
    product.add_to(sums, slabs, steps_over(matrices.axis, tiling.depth * tiling.parts))
    names, rows = [total for row in sums for total in row], len(sums) // tiling.rounds
    each = rows * len(product.quads)
    turn = counter("turn", tiling.rounds) if tiling.rounds > 1 else const(0)
    with program.repeat(turn) if tiling.rounds > 1 else nullcontext():
        places = [(product.row(turn * rows + i), quad) for i in range(rows) for quad in product.quads]
        call_finish(program, corner, places, names[:each])
        if tiling.rounds > 1:  # registers cannot be indexed, so the later sums move up
            program.line(" ".join(f"{a} = {b};" for a, b in zip(names, names[each:], strict=False)))
