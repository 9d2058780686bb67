"""A block of a matrix product, with both factors passed through workgroup memory, a slab at a time."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from twinshade.backends.webgpu.wgsl import WGSL
from twinshade.shared.dtypes import FLOAT16, DType
from twinshade.shared.expressions.expr import Expr, const, counter
from twinshade.shared.expressions.scalar import minimum

from .kinds import Staged

HALF_RUN = 256  # products that are summed in float16, before they join a sum in float32

Sums = list[list[str]]  # a thread's tile: for each row, the names of its quads
Fetched = list[tuple[Expr, Expr, str]]  # each vector's number, its place in the slab, and its name


class Factor(NamedTuple):
    elements: Callable[[Sequence[tuple[Expr, Expr]]], Sequence[Expr]]  # at each line of the block and k
    runs_along_k: bool


class Lines:
    """One factor's share of a block, as vectors in workgroup memory. Its lines are the block's rows, or its columns."""

    name: str

    def fetch(self, step: Expr, thread: Expr) -> Fetched:
        """Read this thread's vectors for a step."""
        return []

    def put(self, fetched: Fetched, step: Expr) -> None:
        pass

    def start(self, step: Expr) -> Expr:
        """Where the vectors of a step begin."""
        raise NotImplementedError

    def place(self, k: int, lane: int) -> tuple[int, int]:
        """The vector from there, and the lane in it, that holds one of the first four lines at `k`."""
        raise NotImplementedError


class Slab(Lines):
    """Holds `depth` values of k. Its vectors run the way the factor's own memory does, so staging never transposes:

    across k   [k][line / 4]
    along k    [k / 4][slot], where slots order the lines by line % 4, so that neighbouring
               threads read neighbouring vectors; two spare vectors spread the writes over banks
    """

    def __init__(self, program: WGSL, tiling: Staged, side: int, factor: Factor, dtype: DType) -> None:
        self.program, self.tiling, self.factor, self.dtype = program, tiling, factor, dtype
        self.lines, self.along = tiling.block[side], factor.runs_along_k
        self.pitch = self.lines + 2 if self.along else self.lines // 4
        self.size = self.pitch * (tiling.depth // 4 if self.along else tiling.depth)
        self.name = program.shared(("left", "right")[side], dtype, self.size * tiling.pages, 4)

    def fetch(self, step: Expr, thread: Expr) -> Fetched:
        depth, quads = self.tiling.depth, self.lines // 4
        numbers = [thread + n for n in range(0, quads * depth, self.tiling.threads)]
        places, spots = [], []
        for number in numbers:
            if self.along:
                slot, k = number // (depth // 4), number % (depth // 4)
                line = slot % quads * 4 + slot // quads
                places += [(line, step * depth + k * 4 + lane) for lane in range(4)]
                spots.append(k * self.pitch + slot)
            else:
                k, quad = number // quads, number % quads
                places += [(quad * 4 + lane, step * depth + k) for lane in range(4)]
                spots.append(number)
        elements = self.factor.elements(places)
        texts, dtype = self.program.values(elements), elements[0].dtype
        vectors = [self.program.vector(dtype, texts[n : n + 4]) for n in range(0, len(texts), 4)]
        names = [self.program.declare("next", dtype, vector, 4) for vector in vectors]
        return list(zip(numbers, spots, names, strict=True))

    def put(self, fetched: Fetched, step: Expr) -> None:
        vectors = self.lines * self.tiling.depth // 4
        for number, spot, name in fetched:
            vector = f"vec4<f16>({name})" if self.dtype is FLOAT16 else name
            text = f"{self.name}[{self.program.value(self.start(step) + spot)}] = {vector};"
            inside = number.hi < vectors
            self.program.line(text if inside else f"if ({self.program.value(number)} < {vectors}) {{ {text} }}")

    def start(self, step: Expr) -> Expr:
        return step % self.tiling.pages * self.size

    def place(self, k: int, lane: int) -> tuple[int, int]:
        return (k // 4 * self.pitch + lane * (self.lines // 4), k % 4) if self.along else (k * self.pitch, lane)


class Product:
    """A thread at `y` and `x` among the tiles has every `down`th quad of rows, and every `across`th of columns."""

    def __init__(self, program: WGSL, tiling: Staged, thread: Expr) -> None:
        self.program, self.tiling, self.thread = program, tiling, thread
        # A warp takes a patch of 4×8 tiles, which needs the fewest distinct reads of workgroup memory.
        across, patch = tiling.tiles[1], min(tiling.tiles[1], 8)
        self.y = thread // (32 * across // patch) * (32 // patch) + thread % 32 // patch
        self.x = thread // 32 % (across // patch) * patch + thread % patch
        self.rows = [(i // 4 * tiling.tiles[0] + self.y) * 4 + i % 4 for i in range(tiling.tile[0])]
        self.quads = [j * across + self.x for j in range(tiling.tile[1] // 4)]

    def zeros(self, stem: str, dtype: DType) -> Sums:
        zero = f"{self.program.type_name(dtype, 4)}()"
        return [[self.program.declare(stem, dtype, zero, 4, True) for _ in self.quads] for _ in self.rows]

    def add_to(self, sums: Sums, left: Lines, right: Slab, step: Expr) -> None:
        """Run over the counter `step`, fetching each slab during the products before it. It ends in a barrier."""
        program, sides = self.program, (left, right)
        running = self.zeros("run", FLOAT16) if right.dtype is FLOAT16 else sums
        for side in sides:
            side.put(side.fetch(const(0), self.thread), const(0))
        program.barrier()
        with program.repeat(step):
            program.line(f"let coming = {program.value(minimum(step + 1, step.hi))};")
            coming = program.bind(counter("coming", step.hi + 1), "coming")
            fetched = [side.fetch(coming, self.thread) for side in sides]
            self._multiply(running, left, right, step)
            if running is not sums and step.hi >= (period := HALF_RUN // self.tiling.depth):
                with program.block(f"if ({program.value(step % period == period - 1)})"):
                    self._flush(running, sums)
            if self.tiling.pages == 1:
                program.barrier()
            for side, vectors in zip(sides, fetched, strict=True):
                side.put(vectors, step + 1)
            program.barrier()
        if running is not sums:
            self._flush(running, sums)

    def _flush(self, running: Sums, sums: Sums) -> None:
        for runs, totals in zip(running, sums, strict=True):
            for run, total in zip(runs, totals, strict=True):
                self.program.line(f"{total} += vec4<f32>({run}); {run} = vec4<f16>();")

    def _multiply(self, sums: Sums, left: Lines, right: Slab, step: Expr) -> None:
        program, dtype, (down, across) = self.program, right.dtype, self.tiling.tiles
        vector = program.type_name(dtype, 4)
        bases = {
            side: program.declare("base", step.dtype, program.value(side.start(step) + own))
            for side, own in ((left, self.y), (right, self.x))
        }
        held: dict[str, str] = {}

        def read(side: Lines, quad: int, k: int) -> list[str]:
            texts = []
            for offset, lane in (side.place(k, line) for line in range(4)):
                if (source := f"{side.name}[{bases[side]} + {offset + quad}]") not in held:
                    held[source] = program.declare("ab"[side is right], dtype, source, 4)
                texts.append(f"{held[source]}.{'xyzw'[lane]}")
            return texts

        for k in range(self.tiling.depth):
            columns = [read(right, j * across, k) for j in range(len(self.quads))]
            bs = [program.vector(dtype, four) if right.along else four[0].removesuffix(".x") for four in columns]
            for i in range(len(self.rows) // 4):
                for lane, a in enumerate(read(left, i * down, k)):
                    for total, b in zip(sums[i * 4 + lane], bs, strict=True):
                        product = f"fma({vector}({a}), {b}, {total})" if dtype.kind == "f" else f"{a} * {b} + {total}"
                        program.line(f"{total} = {product};")
