"""A stable merge sort of rows.

What is sorted is pairs of an int32 key and the place it came from, of shape (rows, n, 2). Short runs
are ordered by counting. Then each pass merges neighbouring runs: an element of the result finds, by
binary search, how many of the elements before it come from the left run (the "merge path"). The
runs' width is a uniform, so all passes share one program.
"""

from math import prod

from twinshade.shared.definitions.forms import Input, Map
from twinshade.shared.definitions.op import Definition
from twinshade.shared.dtypes import INT32
from twinshade.shared.expressions import indices, rewrite
from twinshade.shared.expressions.expr import Expr, Index
from twinshade.shared.expressions.loops import loop
from twinshade.shared.expressions.scalar import clamp, maximum, minimum
from twinshade.shared.expressions.simplify import cast, select
from twinshade.shared.shapes import ceil_div

from .steps import Steps

RUN = 32  # elements ordered by counting, and elements between two of a merge's landmarks
_LONG = 2**15  # elements; from here on, a merge's shorter searches are worth a launch for its landmarks


def expand(steps: Steps, whole: Definition) -> Input:
    if steps.offers(whole):
        return steps.add(whole)
    *outer, n = whole.spec.shape

    def key(row: Expr, i: Expr) -> Expr:
        return rewrite.substitute(whole.value, dict(zip(whole.index, (*indices.unravel(row, outer), i), strict=True)))

    keys = steps.add(Map((prod(outer), n), INT32, key))
    pairs = steps.add(_order_runs(keys, steps.add(_rank_in_runs(keys))))
    for level in range((ceil_div(n, RUN) - 1).bit_length()):
        width = steps.uniform(RUN << level)
        landmarks = steps.add(_merge_landmarks(pairs, width)) if keys.size >= _LONG and n > 4 * RUN else None
        pairs = steps.add(_merge_runs(pairs, width, landmarks))
    return steps.add(steps.define(whole.index, pairs[indices.ravel(whole.index[:-1], outer), whole.index[-1], 1]))


def _rank_in_runs(keys: Input) -> Map:
    """How many elements of its run go before each."""

    def element(row: Expr, i: Expr) -> Expr:
        def step(k: Expr, count: Expr) -> Expr:
            other, own = keys.get((row, i // RUN * RUN + k), 2**31 - 1), keys[row, i]
            return count + cast((other < own) | ((other == own) & (k < i % RUN)), INT32)

        return loop(min(RUN, keys.shape[1]), 0, step)

    return Map(keys.shape, INT32, element)


def _order_runs(keys: Input, ranks: Input) -> Map:
    def element(row: Expr, i: Expr, part: Expr) -> Expr:
        def step(k: Expr, found: Expr) -> Expr:
            place = i // RUN * RUN + k
            return select(ranks.get((row, place), -1) == i % RUN, place, found)

        source = loop(min(RUN, keys.shape[1]), 0, step)
        return select(part == 0, keys[row, source], source)

    return Map((*keys.shape, 2), INT32, element)


class _Merge:
    """The two runs of `width` whose merging gives element `i` of a row."""

    def __init__(self, pairs: Input, row: Expr, i: Expr, width: Expr) -> None:
        self.pairs, self.row = pairs, row
        self.left = i & ~(2 * width - 1)
        self.right = self.left + width
        self.before = i - self.left
        self.left_size = minimum(width, pairs.shape[1] - self.left)
        self.right_size = clamp(pairs.shape[1] - self.right, 0, width)

    def left_first(self, a: Expr, b: Expr) -> Expr:
        """Whether element `a` of the left run goes before element `b` of the right."""
        return self.pairs[self.row, self.left + a, 0] <= self.pairs[self.row, self.right + b, 0]

    def from_left(self, landmark: Expr | None = None) -> Expr:
        """How many of the elements before ours come from the left run. It is less than RUN past a landmark."""

        def step(_: Expr, lo: Expr, hi: Expr) -> Index:
            middle = lo + ((hi - lo) >> 1)
            more = (lo < hi) & self.left_first(middle, self.before - 1 - middle)
            return select(more, middle + 1, lo), select(more, hi, middle)

        lo, hi = maximum(self.before - self.right_size, 0), minimum(self.before, self.left_size)
        reach = self.pairs.shape[1] // 2  # the shorter run bounds the search
        if landmark is not None:
            reach = RUN - 1
            lo, hi = maximum(lo, landmark), minimum(hi, landmark + reach)
        return loop(reach.bit_length(), (lo, hi), step)[0]


def _merge_landmarks(pairs: Input, width: Expr) -> Map:
    """The merge path at every RUNth element, which leaves the others a short search."""
    rows, n, _ = pairs.shape
    return Map((rows, ceil_div(n, RUN)), INT32, lambda row, i: _Merge(pairs, row, i * RUN, width).from_left())


def _merge_runs(pairs: Input, width: Expr, landmarks: Input | None) -> Map:
    def element(row: Expr, i: Expr, part: Expr) -> Expr:
        merge = _Merge(pairs, row, i, width)
        a = merge.from_left(None if landmarks is None else landmarks[row, i // RUN])
        b = merge.before - a
        is_left = (b >= merge.right_size) | ((a < merge.left_size) & merge.left_first(a, b))
        return pairs[row, select(is_left, merge.left + a, merge.right + b), part]

    return Map(pairs.shape, INT32, element)
