"""Schedules for a sort. Both move items: a key, made unsigned, and the place that it came from.

bitonic  a network of exchanges in workgroup memory. Places break ties, which makes it stable.
radix    for each byte of the keys, from the lowest: each block counts its digits, the counts are scanned,
         and each block moves its items, in order, to where the counts say.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from twinshade.backends.webgpu.wgsl import WGSL, in_series
from twinshade.shared.contract import lanes
from twinshade.shared.contract.kernel import Kernel, Operand
from twinshade.shared.contract.layout import Layout
from twinshade.shared.contract.plan import Generated
from twinshade.shared.definitions.composites import Running
from twinshade.shared.definitions.fold import Fold
from twinshade.shared.definitions.forms import Slot, load
from twinshade.shared.definitions.op import index_of
from twinshade.shared.dtypes import INT32, UINT32
from twinshade.shared.expressions import indices
from twinshade.shared.expressions.expr import Expr, const, counter
from twinshade.shared.expressions.simplify import cast
from twinshade.shared.shapes import ceil_div, power_of_two, round_up

from . import scans
from .exchange import preceding
from .kinds import Bitonic, Radix, ScanBlocks

_DIGITS = 256
_HELD = _DIGITS // 32  # items for each thread at a turn: as many as there are words of marks
_RESULT, _COUNTS, _STARTS, _ITEMS = range(4)  # places of the buffers; items alternate between two


def _define_item(program: WGSL, stored: int | None = None) -> None:
    """`item(row, i)`, from the kernel's key or else from a scratch buffer."""
    kernel, n = program.kernel, program.kernel.shape[-1]
    with program.block("fn item(row: i32, i: i32) -> vec2<u32>"):
        if stored is None:
            row, i = (program.bind(counter(name, count), name) for name, count in (("row", kernel.size // n), ("i", n)))
            (key,) = lanes.values(kernel, [lanes.lane_at(kernel, [*indices.unravel(row, kernel.shape[:-1]), i])])
            unsigned = cast(key, UINT32) - const(kernel.value.lo, UINT32)
            program.line(f"return vec2<u32>({program.value(unsigned)}, u32(i));")
        else:
            program.array("items", stored, "vec2<u32>")
            program.line(f"return items[row * {program.size(n)} + i];")
    program.line("")


def bitonic(program: WGSL, schedule: Bitonic) -> Generated:
    kernel, slots, threads = program.kernel, schedule.slots, schedule.threads
    n = kernel.shape[-1]
    rows, width, quads = kernel.size // n, max(power_of_two(n), 4), ceil_div(n, 4)
    items = program.shared("items", UINT32, slots, 2)
    _define_item(program)
    with program.main(ceil_div(rows, slots // width), threads) as (group, _):
        program.line(f"let first = {program.value(group * (slots // width))};")
        with program.block(f"for (var slot = thread; slot < {slots}; slot += {threads})"):
            program.line(f"let i = slot % {width};")
            last = "vec2<u32>(0xffffffffu)"
            program.line(f"{items}[slot] = select({last}, item(first + slot / {width}, i), i < {program.size(n)});")
        program.barrier()
        with (
            program.block(f"for (var run = 2; run <= {width}; run <<= 1u)"),
            program.block("for (var gap = run >> 1u; gap > 0; gap >>= 1u)"),
        ):
            with program.block(f"for (var pair = thread; pair < {slots // 2}; pair += {threads})"):
                program.line("let low = pair + (pair & -gap);")
                program.line("let high = low ^ select(gap, run - 1, gap * 2 == run);")
                program.line(f"let a = {items}[low];")
                program.line(f"let b = {items}[high];")
                program.line(
                    f"if ((b.x < a.x) | ((b.x == a.x) & (b.y < a.y))) {{ {items}[low] = b; {items}[high] = a; }}"
                )
            program.barrier()
        with program.block(f"for (var quad = thread; quad < {slots // 4}; quad += {threads})"):
            quad = program.bind(counter("quad", slots // 4), "quad")
            row, column = group * (slots // width) + quad // (width // 4), quad % (width // 4)
            texts = [f"i32({items}[quad * 4 + {lane}].y)" for lane in range(4)]
            inside = program.below(row, rows) + program.below(column, quads)
            program.store(row * quads + column, program.named("place", [quad] * 4, texts), *inside)
    return program.finish("bitonic sort", Layout.rows(kernel.size, n))


def radix(program: WGSL, schedule: Radix) -> Generated:
    kernel = program.kernel
    passes = max(ceil_div((kernel.value.hi - kernel.value.lo).bit_length(), 8), 1)
    shape = (kernel.size // kernel.shape[-1] * _DIGITS, schedule.blocks)
    scanning, parts = _scan_counts(program, shape), []
    for number in range(passes):
        source = _ITEMS + (number - 1) % 2 if number else None
        target = _ITEMS + number % 2 if number < passes - 1 else _RESULT
        counting, moving = (_Pass(program.another(), schedule.blocks, number, source) for _ in range(2))
        parts += [counting.count(), scanning, moving.move(target)]
    return in_series(parts, *[4 * shape[0] * shape[1]] * 2, *[8 * kernel.size] * min(passes - 1, 2))


def _scan_counts(program: WGSL, shape: tuple[int, int]) -> Generated:
    """For each row, digit and block, how many items have that digit up to the end of the block."""
    index, block = index_of(shape), power_of_two(shape[1])
    fold = Fold.sum(load(Slot(0, INT32), [indices.ravel(index, shape)]))
    counts = Operand(INT32, Layout.flat(shape[0] * shape[1]), False)
    kernel = Kernel(
        program.kernel.ops, shape, INT32, (counts,), index, fold.totals[0], None, (fold,), composite=Running(0, block)
    )
    made = scans.generate(program.another(kernel), ScanBlocks(_DIGITS, 4))
    buffers = [len(program.kernel.inputs) + place for place in (_COUNTS, _STARTS)]
    return made._replace(launches=tuple(launch.renumbered(buffers) for launch in made.launches))


class _Pass:
    """One launch over the blocks, with a thread for each digit."""

    def __init__(self, program: WGSL, blocks: int, number: int, source: int | None) -> None:
        self.program, self.blocks, self.n = program, blocks, program.kernel.shape[-1]
        self.groups, self.layout = program.kernel.size // self.n * self.blocks, Layout.flat(program.kernel.size)
        shift = program.uniforms.add("shift", UINT32, 8 * number)
        program.line(f"fn digit_of(item: vec2<u32>) -> i32 {{ return i32((item.x >> {shift}) & 255u); }}")
        _define_item(program, source)

    def _locate(self) -> None:
        """Name the workgroup's `row` and `block`, and where the counts of this thread's digit begin."""
        line, blocks = self.program.line, self.program.size(self.blocks)
        line(f"let blocks = {blocks};")
        line("let row = group / blocks;")
        line("let block = group % blocks;")
        line(f"let counted = (row * {_DIGITS} + thread) * blocks;")

    @contextmanager
    def _turns(self) -> Iterator[list[tuple[str, str]]]:
        """A loop over the block that every thread runs equally often, with its items and whether each counts."""
        program, step = self.program, _HELD * _DIGITS
        length = program.size(round_up(ceil_div(self.n, self.blocks), step))
        program.line(f"let end = min((block + 1) * {length}, {program.size(self.n)});")
        with program.block(f"for (var first = block * {length}; first < end; first += {step})"):
            places = [f"first + thread + {k}" for k in range(0, step, _DIGITS)]
            yield [(program.declare("item", UINT32, f"item(row, min({x}, end - 1))", 2), f"{x} < end") for x in places]

    def count(self) -> Generated:
        program = self.program
        program.array("counts", _COUNTS, "i32", is_written=True)
        tally = program.shared("tally", INT32, _DIGITS, atomic=True)
        with program.main(self.groups, _DIGITS):
            self._locate()
            program.line(f"atomicStore(&{tally}[thread], 0);")
            program.barrier()
            with self._turns() as items:
                for item, counts in items:
                    program.line(f"if ({counts}) {{ atomicAdd(&{tally}[digit_of({item})], 1); }}")
            program.barrier()
            program.line(f"counts[counted + block] = atomicLoad(&{tally}[thread]);")
        return program.finish("radix sort, count", self.layout)

    def _define_rank(self) -> tuple[str, str]:
        """`rank(item, counts, thread)` is how many of the turn's earlier items have its digit. Gives its two arrays."""
        program = self.program
        tally = program.shared("tally", INT32, _DIGITS)
        marks = program.shared("marks", UINT32, (_HELD, _DIGITS), atomic=True)  # a bit for each thread and digit
        with program.block("fn rank(item: vec2<u32>, counts: bool, thread: i32) -> i32"):
            program.line("let digit = digit_of(item);")
            program.line("let word = thread >> 5u;")
            program.line("let bit = 1u << u32(thread & 31);")
            program.line(f"if (counts) {{ atomicOr(&{marks}[word][digit], bit); }}")
            program.barrier()
            program.line("var before = 0u;")
            program.line("var alike = 0u;")
            with program.block(f"for (var other = 0; other < {_HELD}; other++)"):
                program.line(f"let bits = atomicLoad(&{marks}[other][digit]);")
                program.line("before = select(before, alike + countOneBits(bits & (bit - 1u)), other == word);")
                program.line("alike += countOneBits(bits);")
            program.line(f"let earlier = {tally}[digit];")
            program.barrier()
            with program.block("if (counts)"):
                program.line(f"atomicStore(&{marks}[word][digit], 0u);")
                program.line(f"if (before == 0u) {{ {tally}[digit] = earlier + i32(alike); }}")
            program.barrier()
            program.line("return earlier + i32(before);")
        program.line("")
        return tally, marks

    def _before(self, count: str, thread: Expr) -> str:
        """The sum of `count` over the threads of lesser digits."""
        own = self.program.named("count", [thread], [count])
        return self.program.value(preceding(self.program, Fold.sum(own[0]), own, thread, _DIGITS)[0])

    def _in_order(self, board: str, items: list[tuple[str, str]], spots: list[str], word: str) -> list[str]:
        """One word of the items, once each has moved to its spot in the turn. Then neighbours write side by side."""
        program = self.program
        for (item, counts), spot in zip(items, spots, strict=True):
            program.line(f"if ({counts}) {{ atomicStore(&{board}[{spot} >> 8u][{spot} & 255], {item}.{word}); }}")
        program.barrier()
        words = [program.declare("word", UINT32, f"atomicLoad(&{board}[{n}][thread])") for n in range(_HELD)]
        program.barrier()
        return words

    def move(self, target: int) -> Generated:
        program, line = self.program, self.program.line
        program.array("starts", _STARTS, "i32")
        program.array("moved", target, "u32" if target == _RESULT else "vec2<u32>", is_written=True)
        tally, marks = self._define_rank()
        with program.main(self.groups, _DIGITS) as (_, thread):
            self._locate()
            lower = self._before("starts[counted + blocks - 1]", thread)
            line("let earlier = select(0, starts[counted + max(block - 1, 0)], block > 0);")
            line(f"var free = row * {program.size(self.n)} + {lower} + earlier;")  # for this thread's digit
            with self._turns() as items:
                clears = " ".join(f"atomicStore(&{marks}[{n}][thread], 0u);" for n in range(_HELD))
                line(f"{tally}[thread] = 0; {clears}")
                program.barrier()
                ranks = [program.declare("rank", INT32, f"rank({item}, {counts}, thread)") for item, counts in items]
                line(f"let alike = {tally}[thread];")
                line(f"let start = {self._before('alike', thread)};")
                line(f"{tally}[thread] = start;")
                program.barrier()
                spots = [
                    program.declare("spot", INT32, f"{tally}[digit_of({x})] + {rank}")
                    for (x, _), rank in zip(items, ranks, strict=True)
                ]
                program.barrier()
                line(f"{tally}[thread] = free - start;")
                line("free += alike;")
                keys = self._in_order(marks, items, spots, "x")
                goals = [
                    program.declare("goal", INT32, f"{tally}[digit_of(vec2({key}))] + thread + {n * _DIGITS}")
                    for n, key in enumerate(keys)
                ]
                places = self._in_order(marks, items, spots, "y")
                for (_, counts), goal, key, place in zip(items, goals, keys, places, strict=True):
                    item = place if target == _RESULT else f"vec2({key}, {place})"
                    line(f"if ({counts}) {{ moved[{goal}] = {item}; }}")
        return program.finish("radix sort, move", self.layout)
