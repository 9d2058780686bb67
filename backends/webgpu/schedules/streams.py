"""Schedules for a streamed product. A workgroup meets the keys in turns, and keeps running totals for its queries.

tiles  both products are staged. The exponentials pass from one to the other through workgroup memory.
rows   for few queries. Each thread scores one key, and then adds some of the keys' shares to a quad of sums.

A turn is skipped if the score's own conditions show that all of it is hidden.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial, reduce

from twinshade.backends.webgpu.wgsl import WGSL, in_series
from twinshade.shared.contract.lanes import Matrices, steps_over
from twinshade.shared.contract.plan import Generated
from twinshade.shared.contract.streams import Stream
from twinshade.shared.definitions.composites import LOWEST, exp_below, online
from twinshade.shared.dtypes import FLOAT16, FLOAT32
from twinshade.shared.expressions import indices, maths
from twinshade.shared.expressions.expr import Expr, Index, const, counter, variable
from twinshade.shared.expressions.simplify import binary
from twinshade.shared.shapes import ceil_div

from .contractions import Place, call_finish, factor_of, finish_function, without_overflow
from .exchange import combine
from .kinds import StreamRows, StreamTiles
from .maps import task_of
from .staging import Factor, Lines, Product, Slab

Turns = Callable[[int, int], AbstractContextManager[Expr]]

_SCORE = variable("score", FLOAT32)
_QUAD = online(_SCORE, *[_SCORE] * 4)  # how the totals of a quad merge: four sums, the exponentials' sum, the peak


def generate(program: WGSL, schedule: StreamTiles | StreamRows) -> Generated:
    stream, parts = Stream(program.kernel), schedule.parts
    queries = schedule.queries if isinstance(schedule, StreamTiles) else 1
    part = program.bind(counter("part", parts), "part") if parts > 1 else const(0)
    if parts > 1:
        program.line("var<private> part: i32;")
    with finish_function(program, stream, (queries, schedule.width)) as (place, totals):
        if isinstance(schedule, StreamTiles) and schedule.half:
            totals = list(
                without_overflow(program, totals, lambda: stream.serial_totals(*place, part, parts, schedule.keys))
            )
        if parts == 1:
            program.store(*stream.finish(*place, totals[:4], *totals[4:]))
        else:
            program.array("partials", 1, "vec4<f32>", is_written=True)
            at, *texts = program.values([_place_of_totals(stream, parts, part, place), *totals])
            program.line(f"partials[{at}] = {program.vector(FLOAT32, texts[:4])};")
            program.line(f"partials[{at} + 1] = vec4<f32>({texts[4]}, {texts[5]}, 0.0, 0.0);")
    blocks, columns = ceil_div(stream.m, queries), ceil_div(stream.n, schedule.width)
    with program.main(stream.batch * blocks * columns * parts, schedule.threads) as (group, thread):
        if stream.conditions:  # under a causal mask the last queries have most to do, so they start first
            down, batch, across, own = indices.unravel(group, (blocks, stream.batch, columns, parts))
            down = blocks - 1 - down
        else:
            batch, down, across, own = indices.unravel(group, (stream.batch, blocks, columns, parts))
        corner = Place(batch, down * queries, across * (schedule.width // 4))
        program.leave_if(stream.is_idle((batch, corner.row, corner.quad * 4), queries, schedule.width))
        if parts > 1:
            program.line(f"part = {program.value(own)};")
        turns = partial(_turns, program, stream, corner, own, parts)
        if isinstance(schedule, StreamTiles):
            _tiles(program, stream, schedule, corner, turns, thread)
        else:
            _rows(program, stream, schedule, corner, turns, thread)
    made = program.finish(str(schedule), stream.layout)
    return (
        made
        if parts == 1
        else in_series([made, _merge(program.another(), stream, parts)], 32 * stream.layout.quads * parts)
    )


def _place_of_totals(stream: Matrices, parts: int, part: Expr, place: Index) -> Expr:
    """The first of the two vectors that hold one part's totals for a quad."""
    return 2 * indices.ravel((part, *place), (parts, stream.batch, stream.m, ceil_div(stream.n, 4)))


def _merge(program: WGSL, stream: Stream, parts: int) -> Generated:
    program.array("partials", 1, "vec4<f32>")
    grid = (stream.batch, stream.m, ceil_div(stream.n, 4))
    with task_of(program, stream.layout.quads, 64) as task:
        place, totals = Place(*indices.unravel(task, grid)), program.named("total", _QUAD.starts, mutable=True)
        with program.repeat(part := counter("part", parts)):
            at = program.value(_place_of_totals(stream, parts, part, place))
            texts = [f"partials[{at} + {n // 4}].{'xyzw'[n % 4]}" for n in range(len(totals))]
            program.assign(totals, _QUAD.merge(totals, program.named("partial", totals, texts)))
        program.store(*stream.finish(*place, totals[:4], *totals[4:]))
    return program.finish("merge of streams", stream.layout)


@contextmanager
def _turns(program: WGSL, stream: Stream, corner: Place, part: Expr, parts: int, *size: int) -> Iterator[Expr]:
    """A loop over one part's blocks of queries by keys, with the first key of each."""
    with program.repeat(step := steps_over(stream.axis, size[1] * parts)):
        first = (step * parts + part) * size[1]
        with program.block(f"if ({program.value(stream.may_see(corner.batch, (corner.row, first), size))})"):
            yield first


def _rows(program: WGSL, stream: Stream, schedule: StreamRows, corner: Place, turns: Turns, thread: Expr) -> None:
    threads, across = schedule.threads, schedule.width // 4
    team, member, quad = threads // across, thread // across, thread % across
    scores = program.shared("scores", FLOAT32, threads)
    totals = program.named("total", _QUAD.starts, mutable=True)
    with turns(1, threads) as first:
        program.line(
            f"{scores}[thread] = {program.value(stream.whole_score(corner.batch, corner.row, first + thread))};"
        )
        program.barrier()
        run = min(across, 8)  # keys whose loads are in flight together
        with program.repeat(turn := counter("turn", across // run)):
            keys = [(turn * run + n) * team + member for n in range(run)]
            own = program.named("score", [_SCORE] * run, [f"{scores}[{text}]" for text in program.values(keys)])
            places = [((corner.quad + quad) * 4 + lane, first + key) for key in keys for lane in range(4)]
            values = stream.elements(1, corner.batch, places)
            terms = [online(score, *values[4 * n : 4 * n + 4]).terms for n, score in enumerate(own)]
            program.assign(totals, reduce(_QUAD.merge, terms, totals))
        program.barrier()
    texts = program.values(combine(program, _QUAD, [totals], thread, member, team, across)[0])
    with program.block(f"if ({program.value(member == 0)})"):
        call_finish(program, corner, [(const(0), quad)], [", ".join([program.vector(FLOAT32, texts[:4]), *texts[4:]])])


class _Powers(Lines):
    """A turn's exponentials, as [key % 4][key / 4][query / 4]. An odd pitch spreads the writes over banks."""

    def __init__(self, program: WGSL, schedule: StreamTiles, depth: int) -> None:
        self.program, self.quads, self.pitch, self.depth = program, schedule.keys // 4, schedule.queries // 4 + 1, depth
        self.dtype = FLOAT16 if schedule.half else FLOAT32
        self.name = program.shared("powers", self.dtype, schedule.keys * self.pitch, 4)

    def start(self, step: Expr) -> Expr:
        return step * (self.depth // 4 * self.pitch)

    def place(self, k: int, lane: int) -> tuple[int, int]:
        return (k % 4 * self.quads + k // 4) * self.pitch, lane

    def write(self, product: Product, powers: Sequence[Index]) -> None:
        for i in range(0, len(powers), 4):
            for j, four in enumerate(zip(*powers[i : i + 4], strict=True)):
                spot = (j % 4 * self.quads + product.quads[j // 4]) * self.pitch + product.rows[i] // 4
                at, *texts = self.program.values([spot, *four])
                vector = self.program.vector(FLOAT32, texts)
                self.program.line(f"{self.name}[{at}] = {f'vec4<f16>({vector})' if self.dtype is FLOAT16 else vector};")


def _tiles(program: WGSL, stream: Stream, schedule: StreamTiles, corner: Place, turns: Turns, thread: Expr) -> None:
    scoring = Product(program, schedule.staged(schedule.keys), thread)
    summing = Product(program, schedule.staged(schedule.width), thread)
    depth, rows = scoring.tiling.depth, [corner.row + row for row in scoring.rows]
    powers, board = _Powers(program, schedule, depth), program.shared("board", FLOAT32, 2 * schedule.queries, 4)

    def along_rows(own: Index, merge: str) -> Index:
        """Merge a value for each row over the eight threads that share it. A barrier must come before the next call."""
        starts, texts = program.values([row // 4 * 8 for row in scoring.rows[::4]]), program.values(own)
        for n, start in enumerate(starts):
            program.line(f"{board}[{start} + thread % 8] = {program.vector(FLOAT32, texts[4 * n : 4 * n + 4])};")
        program.barrier()
        vectors = [reduce(merge.format, [f"{board}[{start} + {x}]" for x in range(8)]) for start in starts]
        names = [program.declare("merged", FLOAT32, vector, 4) for vector in vectors]
        return program.named("row", own, [f"{name}.{lane}" for name in names for lane in "xyzw"])

    sums = summing.zeros("sum", FLOAT32)
    totals = program.named("total", [const(0, FLOAT32)] * len(rows), mutable=True)
    peaks = program.named("peak", [const(LOWEST, FLOAT32)] * len(rows), mutable=True)
    with turns(schedule.queries, schedule.keys) as first:

        def slab(side: int, start: Expr) -> Slab:
            def elements(places: Sequence[tuple[Expr, Expr]]) -> Index:
                return stream.dot_elements(side, corner.batch, [(start + i, k) for i, k in places])

            return Slab(program, scoring.tiling, side, Factor(elements, stream.runs_along_depth(side)), FLOAT32)

        dots = scoring.zeros("dot", FLOAT32)
        scoring.add_to(dots, slab(0, corner.row), slab(1, first), steps_over(stream.score.depth, depth))
        keys = [first + quad * 4 + lane for quad in scoring.quads for lane in range(4)]
        scores = []
        for row, names in zip(rows, dots, strict=True):
            own = [
                program.bind(variable(text, FLOAT32), text)
                for text in (f"{x}.{lane}" for x in names for lane in "xyzw")
            ]
            scores.append(program.named("score", stream.scores(corner.batch, row, keys, own)))
        tops = along_rows(
            tuple(reduce(_greater, own, peak) for own, peak in zip(scores, peaks, strict=True)), "max({}, {})"
        )
        shares = [
            program.named("power", [exp_below(x, top) for x in own]) for own, top in zip(scores, tops, strict=True)
        ]
        powers.write(scoring, shares)
        scales = program.named("scale", [maths.exp(peak - top) for peak, top in zip(peaks, tops, strict=True)])
        for names, scale in zip(sums, program.values(scales), strict=True):
            program.line(" ".join(f"{name} *= {scale};" for name in names))
        grown = [sum(own, total * scale) for own, total, scale in zip(shares, totals, scales, strict=True)]
        program.assign((*totals, *peaks), (*grown, *tops))
        whole = factor_of(stream, 1, corner)
        values = whole._replace(elements=lambda places: whole.elements([(i, first + k) for i, k in places]))
        summing.add_to(
            sums,
            powers,
            Slab(program, summing.tiling, 1, values, powers.dtype),
            counter("step", schedule.keys // depth),
        )
    ends = zip(sums, program.values(along_rows(totals, "{} + {}")), program.values(peaks), strict=True)
    places = [(row, quad) for row in summing.rows for quad in summing.quads]
    call_finish(program, corner, places, [f"{name}, {total}, {peak}" for names, total, peak in ends for name in names])


def _greater(a: Expr, b: Expr) -> Expr:
    return binary("max", a, b)
