"""A streamed product, taken apart for a schedule."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product
from math import inf
from operator import or_

from twinshade.shared.contract import lanes
from twinshade.shared.contract.kernel import Kernel
from twinshade.shared.contract.lanes import Lane, Matrices
from twinshade.shared.definitions.composites import Score, online
from twinshade.shared.definitions.fold import Fold
from twinshade.shared.dtypes import FLOAT32
from twinshade.shared.expressions import rewrite
from twinshade.shared.expressions.expr import Expr, Index, const
from twinshade.shared.expressions.simplify import select


class Stream(Matrices):
    """Its m counts queries and its k keys. `conditions` are linear in both, and a score is hidden unless they hold."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.score = Score.of(kernel.factors[0])
        moving = {self.axis, *(kernel.index[axis] for axis in kernel.groups.m)}
        self.conditions = [x for x in _conditions(self.score.value) if _is_linear(x, moving, self.score.dot)]

    def _lane(self, batch: Expr, query: Expr, key: Expr) -> Lane:
        return lanes.lane_at(self.kernel, self.index(batch, query, const(0))) | {self.axis: key}

    def runs_along_depth(self, side: int) -> bool:
        return self.kernel.runs_along(self.score.depth, (self.score.query, self.score.key)[side])

    def dot_elements(self, side: int, batch: Expr, places: Sequence[tuple[Expr, Expr]]) -> Index:
        """As `elements`, for the first contraction: at each query, or key, and depth."""
        zero, depth = const(0), self.score.depth
        own = [self._lane(batch, *((zero, i) if side else (i, zero))) | {depth: k} for i, k in places]
        found = rewrite.spread([(self.score.query, self.score.key)[side]], own)
        return tuple(select(k <= depth.hi, x, 0) for (x,), (_, k) in zip(found, places, strict=True))

    def scores(self, batch: Expr, query: Expr, keys: Sequence[Expr], dots: Sequence[Expr]) -> Index:
        own = [self._lane(batch, query, key) | {self.score.dot: dot} for key, dot in zip(keys, dots, strict=True)]
        found = rewrite.spread([self.score.value], own)
        return tuple(select(key < self.k, x, -inf) for (x,), key in zip(found, keys, strict=True))

    def whole_score(self, batch: Expr, query: Expr, key: Expr) -> Expr:
        """With its dot product, as one thread computes it."""
        return self.scores(batch, query, [key], self.partial_dots(batch, query, [key], const(0), 1))[0]

    def partial_dots(self, batch: Expr, query: Expr, keys: Sequence[Expr], member: Expr, team: int) -> Index:
        """One team member's share of the dot product with each key."""
        fold, own = Fold.sum(self.score.query * self.score.key), [self._lane(batch, query, key) for key in keys]
        return tuple(dot for (dot,) in lanes.partial_totals(fold, self.score.depth, own, 4, member, team, 4))

    def serial_totals(self, batch: Expr, query: Expr, quad: Expr, part: Expr, parts: int, run: int) -> Index:
        """A quad's totals, by one thread, over one part's runs of keys."""
        score = select(self.axis // run % parts == part, self.whole_score(batch, query, self.axis), -inf)
        values = self.elements(1, batch, [(quad * 4 + lane, self.axis) for lane in range(4)])
        return lanes.partial_totals(online(score, *values), self.axis, [{}], 1, const(0))[0]

    def may_see(self, batch: Expr, first: tuple[Expr, Expr], size: Sequence[int]) -> Expr:
        """False only if a block of queries by keys is all hidden, since a condition fails at each of its corners."""
        corners = product(*((start, start + (count - 1)) for start, count in zip(first, size, strict=True)))
        seen = first[1] < self.k
        for tests in zip(*rewrite.spread(self.conditions, [self._lane(batch, *at) for at in corners]), strict=True):
            seen &= reduce(or_, dict.fromkeys(tests))
        return seen


def _conditions(score: Expr) -> Iterator[Expr]:
    if score.kind == "select":
        test, *sides = score.args
        for hidden, other, holds in ((sides[1], sides[0], test), (sides[0], sides[1], ~test)):
            if hidden is const(-inf, FLOAT32):
                yield from (x for x in rewrite.walk([holds], lambda x: x.args * (x.kind == "and")) if x.kind != "and")
                yield from _conditions(other)


def _is_linear(test: Expr, moving: set[Expr], dot: Expr) -> bool:
    """Whether it compares sums of the `moving` variables, and of what stays the same as they move."""
    kinds = {x.kind for x in rewrite.walk([test]) if not x.free.isdisjoint(moving)}
    return dot not in test.free and kinds <= {"not", "lt", "sum", "var"}
