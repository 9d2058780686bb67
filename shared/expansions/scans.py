"""Running totals along an axis, by blocks.

    terms    a b c d | e f g h | i j
    totals   a..d      e..h                 a reduction, for all blocks but the last
    carries  a..d      a..h                 the same scan, on the totals
    result   a ab .. | carry, then e ef ..  a scan within each block

No block waits for another, and the order of operations is fixed, so floats round the same way on every run.
"""

from dataclasses import replace

from twinshade.shared.definitions.composites import Running
from twinshade.shared.definitions.forms import Input
from twinshade.shared.definitions.op import Definition
from twinshade.shared.expressions import rewrite
from twinshade.shared.expressions.expr import Expr, Index, coordinate, counter
from twinshade.shared.expressions.simplify import select
from twinshade.shared.ops.views import along
from twinshade.shared.shapes import power_of_two

from .steps import Steps, reader, side_by_side, used_index

LONG = 2048  # terms in a block that a backend scans as a whole
SHORT = 16  # and in one where each element reduces those before it


def expand(steps: Steps, whole: Definition) -> Input:
    fold, form = whole.fold, whole.composite
    assert fold is not None and isinstance(form, Running)
    axis = len(whole.index) - 1 - form.back
    i, n = whole.index[axis], whole.spec.shape[axis]
    block = min(power_of_two(n), LONG)
    if not (is_offered := n > SHORT and steps.offers(replace(whole, composite=Running(form.back, block)))):
        block = SHORT
    value, k = whole.value, counter("k", min(block, n))

    def terms(place: Expr) -> Index:
        return rewrite.spread(fold.terms, [{i: place}])[0]

    if n > block:
        own = used_index(whole.index, fold.terms, axis)
        blocks = along(own, axis, coordinate("block", (n - 1) // block))
        index, bits = side_by_side(fold.totals, blocks)
        totals = steps.add(steps.define(index, bits, k, fold.with_terms(terms(blocks[axis] * block + k))))
        carries = steps.define(index, bits, None, fold.with_terms(reader(totals, fold.totals)(blocks)), composite=form)
        before = reader(expand(steps, carries) if n > 2 * block else totals, fold.totals)
        carry = zip(before(along(own, axis, i // block - 1)), fold.starts, strict=True)
        merged = fold.merge([select(i < block, start, x) for x, start in carry], fold.totals)
        value = rewrite.substitute(value, dict(zip(fold.totals, merged, strict=True)))
    if is_offered:
        return steps.add(replace(whole, value=value, composite=Running(form.back, block)))
    earlier = [select(k <= i % block, *pair) for pair in zip(terms(i // block * block + k), fold.starts, strict=True)]
    return steps.add(replace(whole, value=value, axis=k, fold=fold.with_terms(earlier), composite=None))
