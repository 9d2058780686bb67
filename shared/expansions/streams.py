"""A streamed product as two contractions with a softmax between, for a block of queries at a time."""

from dataclasses import replace
from math import prod

from twinshade.shared.contract.kernel import stream_groups
from twinshade.shared.definitions.composites import LOWEST, Score, exp_below
from twinshade.shared.definitions.fold import Fold
from twinshade.shared.definitions.forms import Input
from twinshade.shared.definitions.op import Definition
from twinshade.shared.expressions import rewrite
from twinshade.shared.expressions.expr import Expr, Index, coordinate, counter, from_formula, limit_of
from twinshade.shared.expressions.simplify import binary, select
from twinshade.shared.ops import views
from twinshade.shared.ops.views import along
from twinshade.shared.shapes import power_of_two

from .steps import Steps

HELD = 2**24  # scores that may be stored at once; the least WebGL texture has room for them
_JOINED = 4  # blocks in one concatenation


def rows_held(per_query: int) -> int:
    return max(power_of_two(HELD // max(per_query, 1) + 1) // 2, 1)


def expand(steps: Steps, whole: Definition) -> None:
    if steps.offers(whole):
        steps.add(whole)
        return
    groups = stream_groups(whole.index, *whole.factors)
    axis = max((*groups.batch, *groups.m), key=lambda axis: (axis in groups.m, whole.spec.shape[axis]))
    outer = [whole.spec.shape[n] for n in range(len(whole.index) - len(groups.n))]
    rows = min(rows_held(whole.extent * prod(along(outer, axis, 1))), outer[axis])
    blocks = [_block(steps, whole, axis, len(outer), first, rows) for first in range(0, outer[axis], rows)]
    while len(blocks) > 1:
        runs = (blocks[n : n + _JOINED] for n in range(0, len(blocks), _JOINED))
        blocks = [steps.add(views.concat.build(axis, *run)) for run in runs]
    steps.add(replace(steps.define(whole.index, blocks[0][whole.index]), spec=whole.spec))


def _block(steps: Steps, whole: Definition, axis: int, outer: int, first: int, rows: int) -> Input:
    fold, k, score = whole.fold, whole.axis, Score.of(whole.factors[0])
    assert fold is not None and k is not None
    index = along(whole.index, axis, coordinate("query", rows))
    row, key = index[:outer], coordinate("key", whole.extent, limit_of(k))
    moved = {whole.index[axis]: steps.uniform(first) + index[axis]}
    depth, total = counter("k", score.depth.hi + 1, limit_of(score.depth)), Fold.sum(score.dot).totals[0]
    bindings = moved | {k: key, score.depth: depth, score.dot: total}
    value, *factors = rewrite.spread((score.value, score.query, score.key), [bindings])[0]

    def contraction(index: Index, value: Expr, axis: Expr, left: Expr, right: Expr) -> Input:
        return steps.add(steps.define(index, value, axis, Fold.sum(left * right), (left, right)))

    def reduced(fold: Fold) -> Expr:
        return steps.add(steps.define(row, fold.totals[0], k, fold))[row]

    scores = contraction((*row, key), value, depth, *factors)
    is_live = True if (limit := limit_of(k)) is None else k < from_formula(limit)
    peak = reduced(Fold.of([select(is_live, scores[*row, k], LOWEST)], [LOWEST], lambda a, b: [binary("max", *a, *b)]))
    powers = select(is_live, steps.add(steps.define((*row, key), exp_below(scores[*row, key], peak)))[*row, k], 0)
    totals = dict(zip(fold.totals, (total, reduced(Fold.sum(powers)), peak), strict=True))
    value, factor = rewrite.spread((whole.value, whole.factors[1]), [moved | totals])[0]
    return contraction(index, value, k, powers, factor)
