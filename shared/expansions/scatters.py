"""Merging terms at places that are data, with the same answer on every run.

A kernel can only choose what it reads. So the terms are sorted by where they go, those that meet are merged by a scan,
and each element of the result finds the last of its own by binary search.
"""

from dataclasses import replace

from twinshade.shared.definitions.composites import Binned, Ordering, Running
from twinshade.shared.definitions.op import Definition
from twinshade.shared.expressions import rewrite
from twinshade.shared.expressions.expr import Expr, Index, counter
from twinshade.shared.expressions.loops import count_while
from twinshade.shared.expressions.scalar import clamp
from twinshade.shared.expressions.simplify import select
from twinshade.shared.ops.views import along

from . import scans, sorts
from .steps import Steps, reader, side_by_side, used_index


def expand(steps: Steps, whole: Definition) -> None:
    fold, form = whole.fold, whole.composite
    assert fold is not None and isinstance(form, Binned)
    axis = len(whole.index) - 1 - form.back
    tally = steps.define(used_index(whole.index, fold.terms, axis), fold.totals[1], whole.axis, fold, composite=form)
    totals = (steps.add(tally)[tally.index],) if steps.offers(tally) else _by_sorting(steps, tally, axis)
    value = rewrite.substitute(whole.value, dict(zip(fold.totals[1:], totals, strict=True)))
    steps.add(replace(whole, value=value, axis=None, fold=None, composite=None))


def _by_sorting(steps: Steps, tally: Definition, axis: int) -> Index:
    fold, form, k, i = tally.fold, tally.composite, tally.axis, tally.index[axis]
    assert fold is not None and k is not None and isinstance(form, Binned)
    own, rank = used_index(tally.index, fold.terms[:1], axis), counter("rank", tally.extent)
    rows = (*own[:axis], *own[axis + 1 :])

    def terms(number: Expr) -> Index:
        return rewrite.spread(fold.terms, [{k: number}])[0]

    key = clamp(terms(rank)[0], -1, i.hi)  # a radix sort makes fewer passes over a known range
    order = sorts.expand(steps, steps.define((*rows, rank), key, composite=Ordering()))
    place, *others = terms(clamp(order[*rows, rank], 0, k.hi))
    places, ranked = steps.add(steps.define((*rows, rank), place)), along(tally.index, axis, rank)
    last = count_while(tally.extent, lambda at: places[*rows, at] <= i) - 1
    if form.atomic == "max" and fold.terms[1] is k:  # the sort is stable, so the greatest number is the last
        greatest = select(places[*rows, last] == i, order[*rows, last], fold.starts[1])
        return (steps.add(steps.define(own, greatest))[own],)
    ordered = [places[*rows, rank], *(steps.add(steps.define(ranked, x))[ranked] for x in others)]
    index, bits = side_by_side(fold.totals[1:], ranked)
    running = steps.define(index, bits, None, fold.with_terms(ordered), composite=Running(form.back))
    merged = reader(scans.expand(steps, running), fold.totals[1:])
    source = steps.add(steps.define(own, select(places[*rows, last] == i, last, -1)))[own]
    found = zip(merged(along(tally.index, axis, source)), fold.starts[1:], strict=True)
    return tuple(select(source < 0, start, total) for total, start in found)
