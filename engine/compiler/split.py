"""Fits reductions to a target: which are matrix products, which need several passes, and a short one as a map."""

from dataclasses import replace
from functools import lru_cache, reduce
from math import prod

from twinshade.shared.contract.kernel import find_groups
from twinshade.shared.contract.plan import Reduction, Target
from twinshade.shared.definitions.forms import Contraction, Form, Input, Reduce, Slot
from twinshade.shared.definitions.op import Definition, trace
from twinshade.shared.dtypes import BOOL
from twinshade.shared.expressions import rewrite
from twinshade.shared.expressions.expr import Expr, Index, const
from twinshade.shared.expressions.loops import MAX_TRIPS
from twinshade.shared.expressions.simplify import bitcast, carrier, select
from twinshade.shared.shapes import ceil_div, round_up

from .values import Value


def split_reductions(values: list[Value], target: Target) -> list[Value]:
    """The values in order, with the partial passes that long reductions need before each."""
    ordered = []
    for value in values:
        while value.definition is not None and value.definition.fold is not None and not value.definition.composite:
            whole = value.definition = _oriented(value.definition, target.tiles_wide)
            most = target.chunk(Reduction(whole.size, whole.extent, bool(whole.factors), whole.is_contiguous))
            most = min(most, max(MAX_TRIPS // whole.trips, 2)) if whole.trips else most
            if whole.extent <= most:
                break
            partial, value.definition = _split(whole, most, len(value.inputs))
            ordered.append(Value(partial, value.inputs))
            value.inputs = [*value.inputs, ordered[-1]]
        ordered.append(value)
    return ordered


@lru_cache(maxsize=1024)
def written_out(definition: Definition) -> Definition:
    """A reduction as a map that merges its terms one after another."""
    fold, axis = definition.fold, definition.axis
    assert fold is not None and axis is not None
    totals = reduce(fold.merge, rewrite.spread(fold.terms, [{axis: const(k)} for k in range(definition.extent)]))
    value = rewrite.substitute(definition.value, dict(zip(fold.totals, totals, strict=True)))
    return replace(definition, value=value, axis=None, fold=None, factors=())


@lru_cache(maxsize=1024)
def _oriented(definition: Definition, tiles_wide: bool) -> Definition:
    """A contraction with its trailing axes on the right factor, or a plain reduction if nothing is reused."""
    if not definition.factors:
        return definition
    for factors in (definition.factors, definition.factors[::-1]):
        groups = find_groups(definition.index, *factors)
        batch, m, n = (prod(definition.spec.shape[axis] for axis in axes) for axes in groups)
        if m > 1 and n > (1 if batch == 1 else 3) and not definition.trips and (tiles_wide or not definition.is_wide):
            return definition if factors is definition.factors else replace(definition, factors=factors)
    return replace(definition, factors=())


@lru_cache(maxsize=1024)
def _split(whole: Definition, most: int, slot: int) -> tuple[Definition, Definition]:
    """A pass that merges pieces of at most `most` terms, and one that reads it at `slot` and finishes.

    Several totals travel side by side along a last axis, as their bits.
    """
    fold, axis, (shape, dtype) = whole.fold, whole.axis, whole.spec
    assert fold is not None and axis is not None
    unit = 16 if whole.extent % 32 else 32  # so that a piece holds whole blocks of a packed factor
    length = min(round_up(ceil_div(whole.extent, ceil_div(whole.extent, most)), unit), most)
    pieces, count = ceil_div(whole.extent, length), len(fold.terms)
    several = count > 1 or fold.terms[0].dtype is BOOL

    def at(roots: Index, fallbacks: Index, index: Index, k: Index) -> Index:
        place = index[0] * length + k[0]
        (found,) = rewrite.spread(roots, [dict(zip(whole.index, index[1:], strict=False)) | {axis: place}])
        return tuple(select(place < whole.extent, x, other) for x, other in zip(found, fallbacks, strict=True))

    partial_shape = (pieces, *shape, count) if several else (pieces, *shape)
    stored = Input(Slot(slot, carrier(fold.terms) if several else fold.terms[0].dtype), partial_shape)
    first: Form
    if whole.factors:
        zeros = fold.starts * 2
        first = Contraction(partial_shape, stored.dtype, (length,), lambda i, k: at(whole.factors, zeros, i, k))
    else:
        which: list[Expr] = []

        def term(index: Index, k: Index) -> Index:
            which.append(index[-1])
            return at(fold.terms, fold.starts, index, k)

        def side_by_side(totals: Index) -> Expr:
            bits = bitcast(totals[0], stored.dtype)
            for number, total in enumerate(totals[1:], 1):
                bits = select(which[0] == number, bitcast(total, stored.dtype), bits)
            return bits

        first = Reduce(partial_shape, stored.dtype, (length,), term, fold.starts, fold.merge, side_by_side)

    def read(index: Index, k: Index) -> Index:
        lanes = [(number,) for number in range(count)] if several else [()]
        return tuple(bitcast(stored[*k, *index, *lane], t.dtype) for lane, t in zip(lanes, fold.terms, strict=True))

    def finish(totals: Index) -> Expr:
        return rewrite.substitute(whole.value, dict(zip(fold.totals, totals, strict=True)))

    second = Reduce(shape, dtype, (pieces,), read, fold.starts, fold.merge, finish)
    return trace(whole.name, first), trace(whole.name, second)
