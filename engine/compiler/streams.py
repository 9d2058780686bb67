"""Finds streamed products: a contraction, maps, a softmax along its rows, and a contraction with the shares.

Models arrive as separate ops, and spell them in many ways. So the ops between the two contractions are written out as
one expression, and that is what is matched:

    weight = exp(score - peak) / total,  with peak = max(score) and total = sum(exp(score - peak)) along a row
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from math import inf, prod

from twinshade.shared.contract.kernel import find_groups
from twinshade.shared.contract.plan import Target
from twinshade.shared.definitions.composites import Streamed, exp_below, online
from twinshade.shared.definitions.fold import Fold
from twinshade.shared.definitions.forms import MAX_INPUTS, Slot, load
from twinshade.shared.definitions.op import Definition
from twinshade.shared.dtypes import FLOAT32
from twinshade.shared.expansions import streams
from twinshade.shared.expressions import maths, rewrite, scalar
from twinshade.shared.expressions.expr import Expr, Index, const, counter, from_formula, limit_of, variable, wrap
from twinshade.shared.expressions.simplify import binary, is_nan, multiply_add, select

from .values import Value

_MOST_BETWEEN = 48  # values
_DEEPEST = 2**10  # terms of the first contraction
_DOT, _PEAK, _TOTAL = (variable(name, FLOAT32) for name in ("dot", "peak", "sum"))


class _Mismatch(Exception):
    """It is something else."""


def _require(holds: object) -> None:
    if not holds:
        raise _Mismatch


def find_streams(values: list[Value], outputs: Collection[Value], target: Target) -> list[Value]:
    """The values in order, less those that a streamed product replaces. Small ones stay apart unless offered."""
    if not _has_maximum(values):
        return values
    readers: dict[Value, set[Value]] = defaultdict(set)
    for value in values:
        for x in value.inputs:
            readers[x].add(value)
    gone: set[Value] = set()
    for value in filter(_is_product, values):
        for between in _candidates(value):
            if any(x in outputs or not readers[x] <= {*between, value} for x in between):
                continue
            try:
                streamed, inputs = _Match(between, value).streamed()
            except _Mismatch:
                continue
            arrays = [x for x in (value, *inputs) if x.scalar is None]
            fits = len(arrays) <= MAX_INPUTS and target.can_bind((x.dtype, x.size) for x in arrays)
            is_large = between[0].size > max(streams.HELD, streamed.extent)  # one row cannot be cut into blocks
            if fits and (is_large or target.offers(streamed)):
                for x in inputs:
                    readers[x].add(value)
                value.definition, value.inputs = streamed, inputs
                value.names = (*(x.name for x in between), value.name)
                gone.update(between)
                break
    return [value for value in values if value not in gone]


def _is_product(value: Value) -> bool:
    definition = value.definition
    return bool(definition and definition.factors and not definition.trips and definition.value.dtype is FLOAT32)


def _has_maximum(values: Collection[Value]) -> bool:
    return any(x.definition and x.definition.fold and _is_maximum(x.definition.fold) for x in values)


@lru_cache(maxsize=256)
def _is_maximum(fold: Fold) -> bool:
    if len(fold.terms) > 1 or fold.terms[0].dtype is not FLOAT32:
        return False
    return any(
        fold.merged[0] is x for x in (binary("max", *fold.left, *fold.right), scalar.maximum(*fold.left, *fold.right))
    )


def _candidates(last: Value) -> Iterator[list[Value]]:
    """Each contraction that may give the scores, followed by what depends on it on the way to one factor of `last`."""
    assert last.definition is not None
    for weights in dict.fromkeys(last.inputs):
        behind, passed = _behind(weights, last.definition.extent)
        if not _has_maximum(passed):
            continue
        for first in (x for x in behind if x.size == weights.size and _is_product(x)):
            between = [first]
            for x in behind:
                if x in passed and any(y in between for y in x.inputs):
                    between.append(x)
            folds = [x.definition.fold for x in between[1:] if x.definition and x.definition.fold]
            if len(folds) == 2 and _is_maximum(folds[0]):
                yield between


def _behind(weights: Value, extent: int) -> tuple[list[Value], set[Value]]:
    """What `weights` comes from, in order, through simple values with an element for each weight or row; and those."""
    passed: set[Value] = set()

    def inputs(x: Value) -> Sequence[Value]:
        own = x.definition
        if own is None or own.factors or own.composite or own.trips or weights.size not in (x.size, x.size * extent):
            return ()
        passed.add(x)
        return x.inputs if len(passed) <= _MOST_BETWEEN else ()

    return rewrite.walk([weights], inputs), passed  # type: ignore[return-value, arg-type, list-item]


class _Match:
    """Expressions here are in the index and axis of the last contraction, with variables for the three reductions."""

    def __init__(self, between: Sequence[Value], last: Value) -> None:
        assert last.definition is not None and last.definition.axis is not None
        self.between, self.last, self.whole, self.k = between, last, last.definition, last.definition.axis
        reductions = (x for x in between if x.definition and x.definition.fold)
        self.marks = dict(zip(reductions, (_DOT, _PEAK, _TOTAL), strict=True))
        self.places: dict[Value, Index] = {}  # where each of those is read
        self.slots: dict[Value, Slot] = {}
        self.is_live = wrap(True) if (limit := limit_of(self.k)) is None else self.k < from_formula(limit)

    def _inlined(self, value: Value, roots: Index, bindings: dict[Expr, Expr]) -> Index:
        return rewrite.spread(roots, [bindings], lambda x, at: self._element(value.inputs[x.value.number], at))[0]

    def _element(self, value: Value, at: Index) -> Expr:
        own = value.definition
        if own is None or value not in self.between:
            return load(self.slots.setdefault(value, Slot(len(self.slots), value.dtype)), at)
        bindings = dict(zip(own.index, at, strict=True))
        if own.fold is not None:
            _require(all(a is b for a, b in zip(self.places.setdefault(value, at), at, strict=True)))
            bindings[own.fold.totals[0]] = self.marks[value]
        return self._inlined(value, (own.value,), bindings)[0]

    def _while_live(self, x: Expr) -> Expr:
        known = {} if self.is_live.kind == "const" else {self.is_live: wrap(True), ~self.is_live: wrap(False)}
        return rewrite.expand([x], known)[0]

    def _term(self, value: Value) -> Expr:
        """Of a reduction along the row."""
        own, at = value.definition, self.places.get(value)
        assert own is not None and own.fold is not None
        _require(own.axis is self.k and at is not None and len(own.fold.terms) == 1 and all(map(self._is_steady, at)))
        return self._while_live(self._inlined(value, own.fold.terms, dict(zip(own.index, at or (), strict=True)))[0])

    def _is_steady(self, x: Expr) -> bool:
        return x.free.isdisjoint((self.k, _DOT))

    def streamed(self) -> tuple[Definition, list[Value]]:
        (first, peak, total), whole = self.marks, self.whole
        weight, factor = sorted(self._inlined(self.last, whole.factors, {}), key=lambda x: _DOT not in x.free)
        power, score = self._term(total), self._term(peak)
        assert total.definition and total.definition.fold and whole.fold
        adding = total.definition.fold
        _require(adding.merged[0] is adding.left[0] + adding.right[0] and adding.starts[0] is const(0, FLOAT32))
        _require(power is exp_below(score, _PEAK) or power is maths.exp(score - _PEAK))
        _require(score.free.isdisjoint((_PEAK, _TOTAL)) and _DOT in score.free)
        _require(factor.free.isdisjoint(self.marks.values()))
        score = select(self.is_live, rewrite.substitute(score, {_DOT: self._dot(first)}), -inf)
        features = find_groups(whole.index, score, factor).n
        _require(whole.size * whole.extent == first.size * prod(whole.spec.shape[axis] for axis in features))
        fold = replace(online(score, factor), is_rough=whole.fold.is_rough)
        summed = self._summed(self._while_live(weight), power, fold.totals[0])
        _require(_PEAK not in summed.free)
        value = rewrite.substitute(
            whole.value, {whole.fold.totals[0]: rewrite.substitute(summed, {_TOTAL: fold.totals[1]})}
        )
        streamed = replace(whole, value=value, fold=fold, factors=(score, factor), composite=Streamed())
        return streamed, list(self.slots)

    def _dot(self, first: Value) -> Expr:
        """The first contraction as a loop, whose second factor is the one that varies along the row."""
        own = first.definition
        assert own is not None and own.axis is not None
        depth, carried = counter("depth", own.extent, limit_of(own.axis)), variable("carry", FLOAT32)
        bindings = dict(zip(own.index, self.places[first], strict=True)) | {own.axis: depth}
        query, key = sorted(self._inlined(first, own.factors, bindings), key=lambda x: self.k in x.free)
        _require(self.k not in query.free and own.extent <= _DEEPEST and query.data and key.kind != "const")
        return rewrite.make_loop(depth, [carried], [const(0, FLOAT32)], [multiply_add(query, key, carried)])[0]

    def _summed(self, weight: Expr, power: Expr, products: Expr) -> Expr:
        """The sum of `weight` times the factor, given that of `power` times it. It must be a multiple for each row."""
        if weight is power:
            return products
        if weight.kind == "select":  # a share is NaN only if its whole row is, and some models make those zero
            condition, zero, share = weight.args
            _require(condition is is_nan(share) and zero is const(0, FLOAT32))
            is_void = is_nan(self._summed(share, power, _TOTAL)) | is_nan(_TOTAL) | (_TOTAL == 0)  # drivers fold x / x
            return select(is_void, 0, self._summed(share, power, products))
        _require(weight.kind in ("mul", "div", "rounded_div"))
        left, right = weight.args[:: -1 if weight.kind == "mul" and self._is_steady(weight.args[0]) else 1]
        _require(self._is_steady(right))
        return binary("mul" if weight.kind == "mul" else "div", self._summed(left, power, products), right)
