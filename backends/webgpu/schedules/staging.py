"""A block of a matrix product, with both factors passed through workgroup memory, a slab at a time.

Workgroup memory bounds how many workgroups run at once, so slabs are small and are reused. WGSL clamps every index
that is not a constant, so a slab is an array of rows, of which a thread always reads the same columns.
"""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, NamedTuple

from twinshade.backends.common.source import bare
from twinshade.backends.webgpu.wgsl import WGSL
from twinshade.shared.dtypes import FLOAT16, DType
from twinshade.shared.expressions.expr import Expr, const, counter, fresh, limit_of
from twinshade.shared.expressions.scalar import minimum
from twinshade.shared.shapes import power_of_two

from .kinds import Staged

HALF_RUN = 256  # products that are summed in float16, before they join a sum in float32

Sums = list[list[str]]  # a thread's tile: for each row, the names of its quads


class Factor(NamedTuple):
    elements: Callable[[Sequence[tuple[Expr, Expr]]], Sequence[Expr]]  # at each line of the block and k
    run: int  # values of k that lie together in memory, or 0 if lines do


class Slab:
    """One factor's lines, which are the block's rows or its columns, for `depth` values of k: [k][line / 4][line % 4].

    In float16 an item is a pair along k, since hardware multiplies pairs at full speed only as they are stored.
    Making one fetches its first step. It takes over the memory of a `spent` slab, if that fits.
    """

    def __init__(
        self, product: "Product", side: int, factor: Factor, dtype: DType, spent: "Slab | None" = None
    ) -> None:
        self.program, self.factor, self.dtype = product.program, factor, dtype
        self.depth, self.pack = product.tiling.depth, 1 + (dtype is FLOAT16)
        lines, threads = product.tiling.block[side], product.tiling.threads
        share = power_of_two(lines * self.depth // threads + 1) // 2  # rounded down, since runs must divide the depth
        self.run = min(factor.run, self.depth, max(share, 4)) or self.pack
        down, turns = (1, self.depth // self.run) if factor.run else (4, 1)
        # What a thread fetches at once: `down` lines, at a `run` of k. Its neighbours take what follows in memory.
        self.units = lines * self.depth // (down * self.run)
        self.numbers = [product.thread + n for n in range(0, self.units, threads)]
        corners = [
            (n // turns, n % turns) if factor.run else (n % (lines // 4) * 4, n // (lines // 4)) for n in self.numbers
        ]
        self.places = [[(i + a, k * self.run + b) for a in range(down) for b in range(self.run)] for i, k in corners]
        spare = 8 // turns if turns > 1 else 0  # columns, which `Staged.shared_bytes` allows for
        self.shape = (self.depth // self.pack, lines // 4 + spare, 4)
        fits = spent and spent.dtype is dtype and spent.shape[1] >= lines // 4
        self.name: str = spent.name if spent and fits else self.program.shared("slab", dtype, self.shape, self.pack)
        self.fetched = self.fetch(const(0), "fetched", mutable=True)

    def _row(self, k: Any) -> Any:
        """With the spare columns, this order spreads the writes of neighbouring threads over banks."""
        return k % self.run // self.pack * (self.depth // self.run) + k // self.run

    def items(self, elements: Sequence[Expr], stem: str, mutable: bool = False) -> list[str]:
        """Name what the slab will hold. The two of a pair come together."""
        texts = self.program.values(elements)
        if self.pack == 2:
            texts = [f"vec2<f16>(vec2<f32>({a}, {b}))" for a, b in zip(texts[::2], texts[1::2], strict=True)]
        return [self.program.declare(stem, self.dtype, text, self.pack, mutable) for text in texts]

    def fetch(self, step: Expr, stem: str, mutable: bool = False) -> list[str]:
        """This thread's items for a step."""
        places = [(line, step * self.depth + k) for unit in self.places for line, k in unit]
        return self.items(self.factor.elements(places), stem, mutable)

    def put(self, step: Expr) -> None:
        each = len(self.places[0]) // self.pack
        for n, (number, unit) in enumerate(zip(self.numbers, self.places, strict=True)):
            self.write(unit, self.fetched[n * each : (n + 1) * each], number < self.units)

    def write(self, places: Sequence[tuple[Expr, Expr]], items: Sequence[str], condition: Expr) -> None:
        """Each of `places` is an element's line and k."""
        program = self.program
        texts = iter(program.values([x for i, k in places[:: self.pack] for x in (self._row(k), i // 4, i % 4)]))
        text = " ".join(f"{self.name}[{']['.join(map(bare, islice(texts, 3)))}] = {item};" for item in items)
        program.line(text if condition.kind == "const" else f"if ({program.value(condition)}) {{ {text} }}")

    def read(self, k: int, column: str) -> list[str]:
        """The items of four lines."""
        four = f"{self.name}[{self._row(k)}][{column}]"
        return [f"{four}[{lane}]" for lane in range(4)]


class Product:
    """A thread at `y` and `x` among the tiles has every `down`th quad of rows, and every `across`th of columns."""

    def __init__(self, program: WGSL, tiling: Staged, thread: Expr) -> None:
        self.program, self.tiling, self.thread = program, tiling, thread
        # A warp takes a patch of 4×8 tiles, and four neighbours 2×2 of them. That takes the fewest passes to read.
        across, patch = tiling.tiles[1], min(tiling.tiles[1], 8)
        self.y = thread // (32 * across // patch) * (32 // patch) + thread % 32 // (2 * patch) * 2 + thread % 2
        self.x = thread // 32 % (across // patch) * patch + thread // 2 % patch
        self.rows = [self.row(const(i)) for i in range(tiling.tile[0])]
        self.quads = [j * across + self.x for j in range(tiling.tile[1] // 4)]

    def row(self, i: Expr) -> Expr:
        return (i // 4 * self.tiling.tiles[0] + self.y) * 4 + i % 4

    def zeros(self, stem: str, dtype: DType) -> Sums:
        zero = f"{self.program.type_name(dtype, 4)}()"
        return [[self.program.declare(stem, dtype, zero, 4, True) for _ in self.quads] for _ in self.rows]

    def add_to(self, sums: Sums, slabs: Sequence[Slab], step: Expr) -> None:
        """Run over the counter `step`, fetching each slab during the products before it. It ends in a barrier."""
        program = self.program
        if slabs[0].pack == 1:
            with program.repeat(step):
                self._step(sums, slabs, step)
            return
        period, limit = min(HALF_RUN // self.tiling.depth, step.hi + 1), limit_of(step)
        outer = fresh(counter("stretch", step.hi // period + 1, limit and limit.plus(period - 1).over(period)))
        with program.repeat(outer):
            pairs = [[program.name("pair") for _ in range(self.tiling.tile[1])] for _ in sums]
            for row in pairs:
                program.line(" ".join(f"var {pair} = vec2<f16>();" for pair in row))
            with program.repeat(inner := fresh(counter("step", period))):
                if (step.hi + 1) % period:
                    program.line(f"if ({program.value(outer * period + inner > step.hi)}) {{ break; }}")
                self._step(pairs, slabs, minimum(outer * period + inner, step.hi))
            for row, totals in zip(pairs, sums, strict=True):
                for j, total in enumerate(totals):
                    halves = (", ".join(f"{pair}.{lane}" for pair in row[4 * j : 4 * j + 4]) for lane in "xy")
                    program.line(f"{total} += {' + '.join(f'vec4<f32>(vec4({half}))' for half in halves)};")

    def _step(self, sums: Sums, slabs: Sequence[Slab], step: Expr) -> None:
        program = self.program
        for slab in slabs:
            slab.put(step)
        program.barrier()
        after = program.declare("after", step.dtype, program.value(minimum(step + 1, step.hi)))
        bounded = program.bind(fresh(counter("after", step.hi + 1)), after)
        moves = [pair for slab in slabs for pair in zip(slab.fetched, slab.fetch(bounded, "coming"), strict=True)]
        self._multiply(sums, *slabs)
        program.line(" ".join(f"{name} = {coming};" for name, coming in moves))
        program.barrier()

    def _multiply(self, sums: Sums, left: Slab, right: Slab) -> None:
        program, dtype = self.program, right.dtype
        ys, xs = (program.values(program.named("own", own)) for own in ([y // 4 for y in self.rows[::4]], self.quads))
        for k in range(0, self.tiling.depth, right.pack):
            fours = [right.read(k, x) for x in xs]
            if right.pack == 1:
                bs = [program.declare("b", dtype, program.vector(dtype, four), 4) for four in fours]
            else:
                bs = [program.declare("b", dtype, item, 2) for four in fours for item in four]
            for row, item in zip(sums, (item for y in ys for item in left.read(k, y)), strict=True):
                a = program.name("a")
                spread = item if right.pack == 2 else f"{program.type_name(dtype, 4)}({item})"
                form = "{2} = fma({0}, {1}, {2});" if dtype.kind == "f" else "{2} += {0} * {1};"
                products = (form.format(a, b, total) for b, total in zip(bs, row, strict=True))
                program.line(f"let {a} = {spread}; {' '.join(products)}")
