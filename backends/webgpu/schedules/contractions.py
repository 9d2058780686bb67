"""Schedules for a contraction. Each thread keeps a tile of sums in registers.

direct   reads both factors straight from memory. A team of threads may split k, which keeps a
         large GPU busy on a small product. With no team it has no barrier, which suits a processor.
staged   passes both factors through workgroup memory, fetching the next slab during the products.
"""

from collections.abc import Sequence
from typing import NamedTuple

from twinshade.backends.webgpu.schedules.tilings import Direct, Staged, choose
from twinshade.backends.webgpu.wgsl import WGSL
from twinshade.shared.contract.lanes import Matrices
from twinshade.shared.contract.plan import Generated
from twinshade.shared.dtypes import FLOAT32
from twinshade.shared.expressions import indices
from twinshade.shared.expressions.expr import Expr, const, counter, variable
from twinshade.shared.expressions.scalar import minimum
from twinshade.shared.shapes import ceil_div


def generate(program: WGSL) -> Generated:
    matrices = Matrices(program.kernel)
    tiling = choose(matrices, program.capabilities)
    _define_finish(program, matrices, tiling)
    (rows, columns), threads = tiling.block, tiling.threads
    grid = (matrices.batch, ceil_div(matrices.m, rows), ceil_div(matrices.n, columns))
    with program.main(grid[0] * grid[1] * grid[2], threads) as (group, thread):
        batch, down, across = indices.unravel(group, grid)
        corner = Corner(batch, down * rows, across * (columns // 4))
        if isinstance(tiling, Staged):
            _staged(program, matrices, tiling, corner, thread)
        else:
            _direct(program, matrices, tiling, corner, thread)
    return program.finish(str(tiling), matrices.layout)


class Corner(NamedTuple):
    """Where a workgroup's block of the result starts."""

    batch: Expr
    row: Expr
    quad: Expr


def _define_finish(program: WGSL, matrices: Matrices, tiling: Direct | Staged) -> None:
    """The epilogue, written once as a function of one quad of sums."""
    dtype, quads = matrices.total.dtype, ceil_div(matrices.n, 4)
    with program.block(f"fn finish(batch: i32, row: i32, quad: i32, sums: {program.type_name(dtype, 4)})"):
        outside = [f"row >= {program.size(matrices.m)}"] if matrices.m % tiling.block[0] else []
        outside += [f"quad >= {program.number(quads, 'shape')}"] if quads * 4 % tiling.block[1] else []
        if outside:
            program.line(f"if ({' || '.join(outside)}) {{ return; }}")
        extents = {"batch": matrices.batch, "row": matrices.m, "quad": quads}
        batch, row, quad = (program.bind(counter(name, n), name) for name, n in extents.items())
        sums = [program.bind(variable(f"sum_{lane}", dtype), f"sums.{lane}") for lane in "xyzw"]
        program.store(*matrices.finish(batch, row, quad, sums))
    program.line("")


def _finish(program: WGSL, corner: Corner, places: Sequence[tuple[Expr, Expr]], sums: Sequence[str]) -> None:
    spots = [x for row, quad in places for x in (corner.batch, corner.row + row, corner.quad + quad)]
    texts = program.values(spots)
    for n, text in enumerate(sums):
        program.line(f"finish({', '.join(texts[3 * n : 3 * n + 3])}, {text});")


def _direct(program: WGSL, matrices: Matrices, tiling: Direct, corner: Corner, thread: Expr) -> None:
    dtype, (height, width), (down, across) = matrices.total.dtype, tiling.tile, tiling.tiles
    member, y, x = indices.unravel(thread, (tiling.team, down, across))

    def place(y: Expr, x: Expr, number: Expr) -> tuple[Expr, Expr]:
        """The row and quad, within the block, of one of a thread's quads."""
        return y * height + number // (width // 4), number % (width // 4) * across + x

    count = height * width // 4
    places = [place(y, x, const(number)) for number in range(count)]
    ms = [corner.row + row for row, _ in places[:: width // 4]]
    ns = [(corner.quad + quad) * 4 + lane for _, quad in places[: width // 4] for lane in range(4)]
    texts = program.values(matrices.products(corner.batch, ms, ns, member, tiling.team))
    sums = [program.vector(dtype, texts[4 * n : 4 * n + 4]) for n in range(count)]
    if tiling.team == 1:
        _finish(program, corner, places, sums)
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
        _finish(program, corner, [place(y, x, number)], ["sums"])


class Slab:
    """One factor's share of a block for `depth` values of k, in workgroup memory.

    Its vectors run the way the factor's own memory does, so staging never transposes:

        across k   [k][line / 4]
        along k    [k / 4][slot], where slots order the lines by line % 4, so that neighbouring
                   threads read neighbouring vectors; two spare vectors spread the writes over banks
    """

    def __init__(self, program: WGSL, matrices: Matrices, tiling: Staged, side: int, corner: Corner) -> None:
        self.program, self.matrices, self.tiling, self.side = program, matrices, tiling, side
        self.batch, self.first = corner.batch, corner.quad * 4 if side else corner.row
        self.lines = tiling.block[side]
        self.along = matrices.runs_along_k(side) or (side == 0 and not matrices.runs_across_k(0))
        self.pitch = self.lines + 2 if self.along else self.lines // 4
        self.size = self.pitch * (tiling.depth // 4 if self.along else tiling.depth)
        self.name = program.shared(("left", "right")[side], matrices.total.dtype, self.size * tiling.pages, 4)

    def fetch(self, step: Expr, thread: Expr) -> list[tuple[Expr, Expr, str]]:
        """Read this thread's vectors for a step: each one's number, its place in the slab, and its name."""
        depth, quads = self.tiling.depth, self.lines // 4
        numbers = [thread + n for n in range(0, quads * depth, self.tiling.threads)]
        places, spots = [], []
        for number in numbers:
            if self.along:
                slot, k = number // (depth // 4), number % (depth // 4)
                line = slot % quads * 4 + slot // quads
                places += [(self.first + line, step * depth + k * 4 + lane) for lane in range(4)]
                spots.append(k * self.pitch + slot)
            else:
                k, quad = number // quads, number % quads
                places += [(self.first + quad * 4 + lane, step * depth + k) for lane in range(4)]
                spots.append(number)
        dtype = self.matrices.total.dtype
        texts = self.program.values(self.matrices.elements(self.side, self.batch, places))
        vectors = [self.program.vector(dtype, texts[n : n + 4]) for n in range(0, len(texts), 4)]
        names = [self.program.declare("next", dtype, vector, 4) for vector in vectors]
        return list(zip(numbers, spots, names, strict=True))

    def put(self, fetched: Sequence[tuple[Expr, Expr, str]], page: Expr) -> None:
        vectors = self.lines * self.tiling.depth // 4
        for number, spot, name in fetched:
            text = f"{self.name}[{self.program.value(page * self.size + spot)}] = {name};"
            inside = number.hi < vectors
            self.program.line(text if inside else f"if ({self.program.value(number)} < {vectors}) {{ {text} }}")

    def read(self, base: str, quad: int, k: int, held: dict[tuple[int, int], str]) -> list[str]:
        """Four lines' elements at `k`, from the vectors at `base` plus `quad`."""
        texts = []
        for lane in range(4):
            offset = k // 4 * self.pitch + lane * (self.lines // 4) if self.along else k * self.pitch
            key = (self.side, offset + quad)
            if key not in held:
                vector = f"{self.name}[{base} + {offset + quad}]"
                held[key] = self.program.declare("ab"[self.side], self.matrices.total.dtype, vector, 4)
            texts.append(f"{held[key]}.{'xyzw'[k % 4 if self.along else lane]}")
        return texts


def _staged(program: WGSL, matrices: Matrices, tiling: Staged, corner: Corner, thread: Expr) -> None:
    dtype, (height, width), (down, across) = matrices.total.dtype, tiling.tile, tiling.tiles
    # A warp takes a patch of 4×8 tiles, which needs the fewest distinct reads of workgroup memory.
    patch = min(across, 8)
    y_high, x_high, y_low, x_low = indices.unravel(thread, (down * patch // 32, across // patch, 32 // patch, patch))
    y, x = y_high * (32 // patch) + y_low, x_high * patch + x_low
    slabs = [Slab(program, matrices, tiling, side, corner) for side in (0, 1)]
    vector = program.type_name(dtype, 4)
    sums = [[program.declare("sum", dtype, f"{vector}()", 4, True) for _ in range(width // 4)] for _ in range(height)]
    for slab in slabs:
        slab.put(slab.fetch(const(0), thread), const(0))
    program.barrier()
    steps = ceil_div(matrices.k, tiling.depth)
    with program.repeat(step := counter("step", steps)):
        coming = program.bind(counter("coming", steps), "coming")
        program.line(f"let coming = {program.value(minimum(step + 1, steps - 1))};")
        fetched = [slab.fetch(coming, thread) for slab in slabs]
        left, right = (
            program.declare("base", step.dtype, program.value(step % tiling.pages * slab.size + own))
            for slab, own in zip(slabs, (y, x), strict=True)
        )
        held: dict[tuple[int, int], str] = {}
        for k in range(tiling.depth):
            bs = [program.vector(dtype, slabs[1].read(right, j * across, k, held)) for j in range(width // 4)]
            bs = [text[len(vector) + 1 :].partition(".")[0] if not slabs[1].along else text for text in bs]
            for i in range(height // 4):
                for lane, a in enumerate(slabs[0].read(left, i * down, k, held)):
                    for total, b in zip(sums[i * 4 + lane], bs, strict=True):
                        product = f"fma({vector}({a}), {b}, {total})" if dtype is FLOAT32 else f"{a} * {b} + {total}"
                        program.line(f"{total} = {product};")
        if tiling.pages == 1:
            program.barrier()
        for slab, vectors in zip(slabs, fetched, strict=True):
            slab.put(vectors, (step + 1) % tiling.pages)
        program.barrier()
    places = [((i // 4 * down + y) * 4 + i % 4, j * across + x) for i in range(height) for j in range(width // 4)]
    _finish(program, corner, places, [total for row in sums for total in row])
