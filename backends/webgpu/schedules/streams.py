"""Schedules for a streamed product. A workgroup meets the keys in turns, and keeps running totals for its queries.

tiles  both products are staged. The exponentials pass from one to the other through workgroup memory.
rows   for few queries. Each thread scores one key, and then adds some of the keys' shares to a quad of sums.

A turn is skipped if the score's own conditions show that all of it is hidden.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial, reduce

from twinshade.backends.webgpu.wgsl import WGSL
from twinshade.shared.contract.lanes import steps_over
from twinshade.shared.contract.plan import Generated
from twinshade.shared.contract.streams import Stream
from twinshade.shared.definitions.composites import LOWEST, exp_below, online
from twinshade.shared.dtypes import FLOAT16, FLOAT32, DType
from twinshade.shared.expressions import indices, maths
from twinshade.shared.expressions.expr import Expr, Index, const, counter, variable
from twinshade.shared.expressions.simplify import binary
from twinshade.shared.shapes import ceil_div

from .contractions import Place, call_finish, declare_part, factor_of, finish_function, keep, merged, without_overflow
from .exchange import combine
from .kinds import StreamRows, StreamTiles
from .staging import Factor, Product, Slab

Turns = Callable[[int, int], AbstractContextManager[Expr]]

_SCORE = variable("score", FLOAT32)
_QUAD = online(_SCORE, *[_SCORE] * 4)  # how the totals of a quad merge: four sums, the exponentials' sum, the peak


def generate(program: WGSL, schedule: StreamTiles | StreamRows) -> Generated:
    stream, parts = Stream(program.kernel), schedule.parts
    queries = schedule.queries if isinstance(schedule, StreamTiles) else 1
    part = declare_part(program, parts)
    with finish_function(program, stream, (queries, schedule.width)) as (place, totals):
        if isinstance(schedule, StreamTiles) and schedule.half:
            totals = list(
                without_overflow(program, totals, lambda: stream.serial_totals(*place, part, parts, schedule.keys))
            )
        keep(program, stream, place, totals, part, parts)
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
    return merged(program, stream, program.finish(str(schedule), stream.layout), _QUAD, parts)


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
    sharers = 8 if stream.runs_along_depth(1) else 1  # of a dot product, so that neighbours read neighbouring memory
    scores, dots = program.shared("scores", FLOAT32, threads), program.shared("dots", FLOAT32, (sharers, threads + 4))
    totals = program.named("total", _QUAD.starts, mutable=True)
    with turns(1, threads) as first:
        run = min(across, 16)  # keys whose values are in flight together
        turn = counter("turn", across // run) if across > run else const(0)
        mine = [(turn * run + n) * team + member for n in range(run)]
        places = [((corner.quad + quad) * 4 + lane, first + key) for key in mine for lane in range(4)]
        values = stream.elements(1, corner.batch, places)
        keys = [thread // sharers + n for n in range(0, threads, threads // sharers)]
        shares = stream.partial_dots(corner.batch, corner.row, [first + key for key in keys], thread % sharers, sharers)
        for key, text in zip(keys, program.values(shares), strict=True):
            program.line(f"{dots}[{program.value(thread % sharers)}][{program.value(key)}] = {text};")
        program.barrier()
        dot = program.named("dot", [_SCORE], [" + ".join(f"{dots}[{n}][thread]" for n in range(sharers))])
        (score,) = stream.scores(corner.batch, corner.row, [first + thread], dot)
        program.line(f"{scores}[thread] = {program.value(score)};")
        program.barrier()
        with program.repeat(turn) if turn.hi else nullcontext():
            own = program.named("score", [_SCORE] * run, [f"{scores}[{text}]" for text in program.values(mine)])
            (peak,) = program.named("peak", [reduce(_greater, own, totals[-1])])
            sums = [x * maths.exp(totals[-1] - peak) for x in totals[:-1]]
            for n, score in enumerate(own):
                share = exp_below(score, peak)
                terms = (*values[4 * n : 4 * n + 4], const(1, FLOAT32))
                sums = [x + share * y for x, y in zip(sums, terms, strict=True)]
            program.assign(totals, (*sums, peak))
    texts = program.values(combine(program, _QUAD, [totals], thread, member, team, across)[0])
    with program.block(f"if ({program.value(member == 0)})"):
        call_finish(program, corner, [(const(0), quad)], [", ".join([program.vector(FLOAT32, texts[:4]), *texts[4:]])])


class _Powers(Slab):
    """A turn's exponentials. They wait in the registers of the threads that made them until their step comes."""

    def __init__(self, scoring: Product, powers: Sequence[Index], dtype: DType, spent: Slab) -> None:
        super().__init__(scoring, 0, Factor(lambda _: (), 4), dtype, spent)
        self.rows, self.quads = scoring.rows, scoring.quads
        fours = ([x for own in powers for x in own[j : j + 4]] for j in range(0, len(powers[0]), 4))
        self.held = [self.items(elements, "held") for elements in fours]

    def put(self, step: Expr) -> None:
        for quad, items in zip(self.quads, self.held, strict=True):
            places = [(row, quad * 4 % self.depth + lane) for row in self.rows for lane in range(4)]
            self.write(places, items, quad * 4 // self.depth == step)


def _tiles(program: WGSL, stream: Stream, schedule: StreamTiles, corner: Place, turns: Turns, thread: Expr) -> None:
    scoring = Product(program, schedule.staged(schedule.keys), thread)
    summing = Product(program, schedule.staged(schedule.width), thread)
    depth, rows = scoring.tiling.depth, [corner.row + row for row in scoring.rows]
    dtype = FLOAT16 if schedule.half else FLOAT32
    board = program.shared("board", FLOAT32, (schedule.height // 4, 8, scoring.tiling.tiles[0]), 4)

    def along_rows(own: Index, merge: str) -> Index:
        """Merge a value for each row over the eight threads that share it. A barrier must come before the next call."""
        (y, x), texts = program.values([scoring.y, scoring.x]), program.values(own)
        for n in range(len(own) // 4):
            program.line(f"{board}[{n}][{x}][{y}] = {program.vector(FLOAT32, texts[4 * n : 4 * n + 4])};")
        program.barrier()
        vectors = [reduce(merge.format, [f"{board}[{n}][{x}][{y}]" for x in range(8)]) for n in range(len(own) // 4)]
        names = [program.declare("merged", FLOAT32, vector, 4) for vector in vectors]
        return program.named("row", own, [f"{name}.{lane}" for name in names for lane in "xyzw"])

    sums = summing.zeros("sum", FLOAT32)
    totals = program.named("total", [const(0, FLOAT32)] * len(rows), mutable=True)
    peaks = program.named("peak", [const(LOWEST, FLOAT32)] * len(rows), mutable=True)
    with turns(schedule.queries, schedule.keys) as first:

        def slab(side: int, start: Expr) -> Slab:
            def elements(places: Sequence[tuple[Expr, Expr]]) -> Index:
                return stream.dot_elements(side, corner.batch, [(start + i, k) for i, k in places])

            return Slab(scoring, side, Factor(elements, 4 * stream.runs_along_depth(side)), FLOAT32)

        dots = scoring.zeros("dot", FLOAT32)
        sides = slab(0, corner.row), slab(1, first)
        scoring.add_to(dots, sides, steps_over(stream.score.depth, depth))
        values = Slab(summing, 1, factor_of(stream, 1, corner, lambda k: first + k), dtype, sides[1])
        keys = [first + quad * 4 + lane for quad in scoring.quads for lane in range(4)]
        scores = []
        for row, names in zip(rows, dots, strict=True):
            texts = [f"{name}.{lane}" for name in names for lane in "xyzw"]
            own = [program.bind(variable(text, FLOAT32), text) for text in texts]
            scores.append(program.named("score", stream.scores(corner.batch, row, keys, own)))
        greatest = tuple(reduce(_greater, own, peak) for own, peak in zip(scores, peaks, strict=True))
        tops = along_rows(greatest, "max({}, {})")
        shares = [
            program.named("power", [exp_below(x, top) for x in own]) for own, top in zip(scores, tops, strict=True)
        ]
        scales = program.named("scale", [maths.exp(peak - top) for peak, top in zip(peaks, tops, strict=True)])
        for names, scale in zip(sums, program.values(scales), strict=True):
            program.line(" ".join(f"{name} *= {scale};" for name in names))
        grown = [sum(own, total * scale) for own, total, scale in zip(shares, totals, scales, strict=True)]
        program.assign((*totals, *peaks), (*grown, *tops))
        powers = _Powers(scoring, shares, dtype, sides[0])
        summing.add_to(sums, (powers, values), counter("step", schedule.keys // depth))
    ends = zip(sums, program.values(along_rows(totals, "{} + {}")), program.values(peaks), strict=True)
    places = [(row, quad) for row in summing.rows for quad in summing.quads]
    call_finish(program, corner, places, [f"{name}, {total}, {peak}" for names, total, peak in ends for name in names])


def _greater(a: Expr, b: Expr) -> Expr:
    return binary("max", a, b)
