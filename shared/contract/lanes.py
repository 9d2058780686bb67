"""From one element at a time to several.

Each lane's index is substituted into the scalar expression. A load whose lane within its quad is
then known becomes a lane of a whole-quad fetch, and interning merges the fetches that are the same.
The rest stay single loads. No op ever mentions packing.
"""

from collections.abc import Sequence
from math import prod

from twinshade.shared.contract.kernel import Kernel
from twinshade.shared.contract.layout import Layout
from twinshade.shared.definitions.fold import Fold
from twinshade.shared.definitions.forms import Slot, load
from twinshade.shared.definitions.op import weight
from twinshade.shared.dtypes import FLOAT32, UINT32, is_wide
from twinshade.shared.expressions import indices, rewrite
from twinshade.shared.expressions.expr import (
    Expr,
    Index,
    const,
    counter,
    fresh,
    from_formula,
    limit_of,
    make,
    variable,
    wrap,
)
from twinshade.shared.expressions.simplify import join, multiply_add, select
from twinshade.shared.shapes import ceil_div

Lane = dict[Expr, Expr]  # a value for each of a kernel's variables
LONG_TERM = 32  # in weights; a variance's term is shorter


def pack_loads(roots: Sequence[Expr]) -> Index:
    def pack(x: Expr) -> Expr:
        if is_wide(x.dtype):
            low, high = (pack(load(Slot(x.value.number, UINT32), [x.args[0] * 2 + word])) for word in (0, 1))
            return join(low, high, x.dtype)
        if (lane := x.args[0] % 4).kind != "const":
            return x
        fetch = make("fetch", x.dtype, (x.args[0] // 4,), x.value)
        return make("lane", x.dtype, (fetch,), lane.value, (x.lo, x.hi))

    return rewrite.swap_loads(roots, pack)


def lane_at(kernel: Kernel, index: Sequence[Expr]) -> Lane:
    return {var: i for var, i in zip(kernel.index, index, strict=True) if var.kind == "var"}


def quad_lanes(kernel: Kernel, layout: Layout, quad: Expr) -> list[Lane]:
    """The four lanes of one quad of the output."""
    cuts = [len(kernel.shape)]
    for extent in reversed(layout.shape[1:]):
        cuts.insert(0, next(a for a in range(cuts[0] + 1) if prod(kernel.shape[a : cuts[0]]) == extent))
    parts = [kernel.shape[a:b] for a, b in zip([0, *cuts], cuts, strict=False)]
    return [
        lane_at(kernel, [i for n, part in zip(lane, parts, strict=True) for i in indices.unravel(n, part)])
        for lane in layout.lanes(quad)
    ]


def is_idle(lanes: Sequence[Lane]) -> Expr:
    """Whether every lane is past a length of the run, so that nothing needs its element."""
    idle = wrap(True)
    for lane in lanes:
        beyond = wrap(False)
        for var, i in lane.items():
            if (limit := limit_of(var)) is not None:
                beyond |= i >= from_formula(limit)
        idle &= beyond
    return idle


def is_idle_run(index: Sequence[Expr], first: Expr, count: int) -> Expr:
    """As `is_idle`, for `count` consecutive elements of the box that `index` spans."""
    idle, stride = wrap(False), 1
    for axis, var in reversed(list(enumerate(index))):
        whole = stride * (var.hi + 1)
        if (limit := limit_of(var)) is not None:
            stays = first % whole + count <= whole if any(x.hi for x in index[:axis]) else True
            idle |= (first % whole // stride >= from_formula(limit)) & stays
        stride = whole
    return idle


def steps_over(axis: Expr, each: int) -> Expr:
    """The counter of a loop that takes `each` of a reduction's terms at a step."""
    limit = limit_of(axis)
    return fresh(counter("step", ceil_div(axis.hi + 1, each), limit and limit.plus(each - 1).over(each)))


def is_elementwise(kernel: Kernel) -> bool:
    """Whether the kernel needs only an element's number, and never its index."""
    number = counter("number", kernel.size)
    lane = lane_at(kernel, indices.unravel(number, kernel.shape))
    (roots,) = rewrite.spread((kernel.value, *kernel.terms), [lane])
    return not any(x.kind in ("quotient", "remainder") and not x.data for x in rewrite.walk(roots))


def unrolling(kernel: Kernel) -> int:
    """How many neighbouring terms of a reduction one step should take."""
    assert kernel.axis is not None
    if _is_long(kernel):
        return 1
    if kernel.extent <= 9 and kernel.work >= 2**14:
        return kernel.extent  # a small window: its offsets and bounds become constants
    if kernel.extent >= 4 and kernel.runs_along(kernel.axis, *kernel.terms):
        return terms_per_fetch(kernel, *kernel.terms)
    return 4 if kernel.extent >= 4 and shares_terms(kernel) else 1  # four short rows fill whole quads


def _is_long(kernel: Kernel) -> bool:
    """Whether a term has so much float64 arithmetic that four copies would cost more to compile than their fetches."""
    if kernel.factors or not kernel.is_wide:
        return False
    return sum(weight(x) for x in rewrite.walk(kernel.terms) if x.args and kernel.axis in x.free and x.data) > LONG_TERM


def terms_per_fetch(kernel: Kernel, *roots: Expr) -> int:
    """Four, or as many as one quad of the main input holds where several terms are packed in each of its elements."""
    if _is_long(kernel):
        return 1
    position, axis = kernel.main_position(roots), kernel.axis
    if position is None or axis is None or any(is_wide(x.dtype) for x in roots):
        return 4  # a whole quad's worth of products in pairs takes a driver minutes to compile
    first, second = (rewrite.substitute(position, {axis: const(k)}) for k in (0, 1))
    for run in (8, 16, 32, 64) if first is second else ():
        if kernel.extent % run == 0 and rewrite.substitute(position, {axis: const(run)}) - first is const(4):
            return run
    return 4


def shares_terms(kernel: Kernel) -> bool:
    """Whether the output has short rows whose elements share much of each term, as a force's share a distance."""
    if not kernel.folds or len(kernel.shape) < 2 or not 1 < kernel.shape[-1] <= 8:
        return False
    work = [x for x in rewrite.walk(kernel.terms) if x.data and x.kind != "load" and kernel.axis in x.free]
    return 4 <= sum(kernel.index[-1] not in x.free for x in work) < len(work)


def common_totals(kernel: Kernel) -> set[Expr]:
    """Those that are the same for all of several outputs, as a vector's norm is."""
    found: set[Expr] = set()
    for fold in kernel.folds if kernel.size > 1 else ():
        if all(term.free <= found | {kernel.axis} for term in fold.terms):
            found.update(fold.totals)
    return found


def common_vector(kernel: Kernel) -> Expr | None:
    """The part of the other folds' terms that is the same for every output, if there is just one."""
    known = common_totals(kernel) | {kernel.axis}
    own = [term for term in kernel.terms if not term.free <= known]
    inside = rewrite.walk(own, lambda x: () if x.free <= known or x.kind == "result" else x.args)
    found = [x for x in inside if x.free <= known and kernel.axis in x.free and x.data]
    return found[0] if len(found) == 1 and found[0].dtype is FLOAT32 else None


def partial_totals(
    fold: Fold, axis: Expr, lanes: Sequence[Lane], run: int, member: Expr, team: int = 1, unroll: int = 1
) -> list[Index]:
    """For each lane, the merge of one team member's share of a fold's terms.

    The members take turns at runs of `run` terms. Up to `unroll` turns are written out without a loop.
    """
    extent = axis.hi + 1
    turns = ceil_div(extent, run * team)
    used = frozenset().union(*(term.free for term in fold.terms))
    keys = [tuple(value for var, value in lane.items() if var in used) for lane in lanes]
    distinct = dict(zip(keys, lanes, strict=True))

    def merge_in(totals: list[Index], turn: Expr) -> list[Index]:
        ks = [(turn * team + member) * run + offset for offset in range(run)]
        terms = iter(rewrite.spread(fold.terms, [lane | {axis: k} for lane in distinct.values() for k in ks]))
        merged = []
        for total in totals:
            for k in ks:
                term = [select(k < extent, t, s) for t, s in zip(next(terms), fold.starts, strict=True)]
                total = tuple(term) if total is fold.starts else fold.merge(total, term)
            merged.append(total)
        return merged

    totals = [fold.starts] * len(distinct)
    if turns <= unroll:
        for turn in range(turns):
            totals = merge_in(totals, const(turn))
    else:
        step, count = steps_over(axis, run * team), len(fold.starts)
        carried = [tuple(fresh(variable("partial", s.dtype)) for s in fold.starts) for _ in distinct]
        flat = [[x for lane in part for x in lane] for part in (carried, totals, merge_in(carried, step))]
        results = rewrite.make_loop(step, *flat)
        totals = [results[n * count : (n + 1) * count] for n in range(len(distinct))]
    by_key = dict(zip(distinct, totals, strict=True))
    return [by_key[key] for key in keys]


def with_totals(lanes: Sequence[Lane], fold: Fold, totals: Sequence[Index]) -> list[Lane]:
    return [lane | dict(zip(fold.totals, t, strict=True)) for lane, t in zip(lanes, totals, strict=True)]


def values(kernel: Kernel, lanes: Sequence[Lane]) -> Index:
    """The output at each lane, given the totals of its folds."""
    return tuple(value for (value,) in rewrite.spread([kernel.value], lanes))


def serial_values(kernel: Kernel, lanes: Sequence[Lane]) -> Index:
    """The output at each lane, with one thread running every fold."""
    for fold in kernel.folds:
        assert kernel.axis is not None
        lanes = with_totals(lanes, fold, partial_totals(fold, kernel.axis, lanes, unrolling(kernel), const(0)))
    return values(kernel, lanes)


def output_values(kernel: Kernel, lanes: Sequence[Lane]) -> list[Index]:
    """As `serial_values`, for each of the outputs."""
    if not kernel.more:
        return [serial_values(kernel, lanes)]
    return list(zip(*rewrite.spread([value for _, value in kernel.outputs], lanes), strict=True))


def patch_parts(kernel: Kernel, row: Expr) -> tuple[Expr, Index]:
    """The quad that one row of a patch replaces, and its new values."""
    assert kernel.place is not None
    four = [lane_at(kernel, (row, const(lane))) for lane in range(4)]
    return rewrite.substitute(kernel.place, four[0]), serial_values(kernel, four)


class Matrices:
    """A contraction seen as a batch of matrix products, (m, k) by (k, n)."""

    def __init__(self, kernel: Kernel) -> None:
        assert kernel.axis is not None
        self.kernel, self.axis, self.k = kernel, kernel.axis, kernel.extent
        self.batch, self.m, self.n = (prod(kernel.sizes(axes)) for axes in kernel.groups)
        self.layout = Layout.rows(kernel.size, self.n)
        self.total = kernel.folds[0].totals[0]

    def runs_along_k(self, side: int) -> bool:
        return self.kernel.runs_along(self.axis, self.kernel.factors[side])

    def runs_across_k(self, side: int) -> bool:
        """Whether the left factor is stored along m, or the right one along n."""
        axes = [axis for axis in self.kernel.groups[1 + side] if self.kernel.shape[axis] > 1]
        return bool(axes) and self.kernel.runs_along(self.kernel.index[axes[-1]], self.kernel.factors[side])

    def index(self, batch: Expr, m: Expr, n: Expr) -> Index:
        found: dict[int, Expr] = {}
        for axes, number in zip(self.kernel.groups, (batch, m, n), strict=True):
            found.update(zip(axes, indices.unravel(number, self.kernel.sizes(axes)), strict=True))
        return tuple(found[axis] for axis in range(len(found)))

    def is_idle(self, corner: Sequence[Expr], rows: int, columns: int) -> Expr:
        """Whether nothing needs the block of this size from a batch, m and n."""
        idle = wrap(False)
        for axes, first, count in zip(self.kernel.groups, corner, (1, rows, columns), strict=True):
            idle |= is_idle_run([self.kernel.index[axis] for axis in axes], first, count)
        return idle

    def locate(self, lane: Lane) -> Index:
        """The batch, m and n of an output element."""
        index = [lane.get(var, var) for var in self.kernel.index]
        kernel = self.kernel
        return tuple(indices.ravel([index[a] for a in axes], kernel.sizes(axes)) for axes in kernel.groups)

    def elements(self, side: int, batch: Expr, places: Sequence[tuple[Expr, Expr]]) -> list[Expr]:
        """One factor at each (m, k) or (n, k). Past the end of k it is 0; past m or n it is junk."""
        zero = const(0)
        lanes = [
            lane_at(self.kernel, self.index(batch, *((zero, i) if side else (i, zero)))) | {self.axis: k}
            for i, k in places
        ]
        found = rewrite.spread([self.kernel.factors[side]], lanes)
        return [select(k < self.k, x, 0) for (x,), (_, k) in zip(found, places, strict=True)]

    def products(
        self, batch: Expr, ms: Sequence[Expr], ns: Sequence[Expr], member: Expr, team: int = 1, run: int = 4
    ) -> Index:
        """One team member's share of the sums for a tile of `ms` × `ns`, row by row, kept in registers."""
        run = min(run, self.k)
        step = steps_over(self.axis, run * team)
        ks = [(step * team + member) * run + offset for offset in range(run)]
        left, right = (
            self.elements(side, batch, [(i, k) for i in own for k in ks]) for side, own in enumerate((ms, ns))
        )
        carried, updates = [], []
        for row in range(len(ms)):
            for column in range(len(ns)):
                total = fresh(variable("sum", self.total.dtype))
                carried.append(total)
                for offset in range(run):
                    total = multiply_add(left[row * run + offset], right[column * run + offset], total)
                updates.append(total)
        return rewrite.make_loop(step, carried, [const(0, self.total.dtype)] * len(carried), updates)

    def serial_sums(self, batch: Expr, m: Expr, ns: Sequence[Expr], part: Expr, parts: int, run: int) -> Index:
        """A few sums, a term at a time, over one part's runs of k."""
        is_own = self.axis // run % parts == part
        (left,), right = (
            self.elements(side, batch, [(i, self.axis) for i in own]) for side, own in enumerate(([m], ns))
        )
        fold = Fold.sum(*(select(is_own, left * x, 0) for x in right))
        return partial_totals(fold, self.axis, [{}], 1, const(0))[0]

    def finish(self, batch: Expr, m: Expr, quad: Expr, sums: Sequence[Expr], *others: Expr) -> tuple[Expr, Index]:
        """Where a row's quad goes in the output, and its four values after the epilogue. `others` are later totals."""
        totals = dict(zip(self.kernel.folds[0].totals[1:], others, strict=True))
        places = [self.index(batch, m, quad * 4 + lane) for lane in range(4)]
        lanes = [lane_at(self.kernel, at) | totals | {self.total: s} for at, s in zip(places, sums, strict=True)]
        outer = len(self.kernel.shape) - len(self.kernel.groups.n)
        row = indices.ravel(places[0][:outer], self.kernel.shape[:outer])
        return row * ceil_div(self.n, 4) + quad, values(self.kernel, lanes)
