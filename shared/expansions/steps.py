"""An expansion in the making."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from twinshade.shared.definitions.composites import Composite
from twinshade.shared.definitions.fold import Fold
from twinshade.shared.definitions.forms import Form, Input, Slot, load
from twinshade.shared.definitions.op import Definition, Spec, trace
from twinshade.shared.dtypes import BOOL, INT32, DType
from twinshade.shared.expressions import rewrite
from twinshade.shared.expressions.expr import Expr, Index, const, counter
from twinshade.shared.expressions.simplify import bitcast, carrier, select

Reader = Callable[[Sequence[Expr]], Index]  # a fold's totals at an index


class Step(NamedTuple):
    """A definition, or an integer that is given as a uniform. `inputs` number the composite's, and then the steps."""

    source: Definition | int
    inputs: tuple[int, ...] = ()


class Steps:
    """Loads in what is added name any input or earlier step. Each step keeps just those that it reads."""

    def __init__(self, name: str, inputs: int, offers: Callable[[Definition], bool]) -> None:
        self.name, self.offers, self._inputs = name, offers, inputs
        self.made: list[Step] = []

    def define(
        self,
        index: Sequence[Expr],
        value: Expr,
        axis: Expr | None = None,
        fold: Fold | None = None,
        factors: Index = (),
        composite: Composite | None = None,
    ) -> Definition:
        """A definition over the ranges of `index`, which are those of `index_of`."""
        spec = Spec(tuple(i.hi + 1 for i in index), value.dtype)
        return Definition(self.name, spec, tuple(index), value, axis, fold, factors, composite=composite)

    def add(self, source: Definition | Form) -> Input:
        whole = source if isinstance(source, Definition) else trace(self.name, source)
        used: dict[int, int] = {}

        def renumbered(original: Expr, at: Index) -> Expr:
            return load(Slot(used.setdefault(original.value.number, len(used)), original.value.dtype), at)

        value, *rest = rewrite.replace((*whole.roots, *whole.factors), {}, renumbered)
        count = len(whole.roots) - 1
        fold, factors = whole.fold and whole.fold.with_terms(rest[:count]), tuple(rest[count:])
        own = replace(whole, value=value, fold=fold, factors=factors, labels={}, origin=())
        return self._append(Step(own, tuple(used)), *whole.spec)

    def uniform(self, number: int) -> Expr:
        """Steps that differ only in such numbers share their programs."""
        return self._append(Step(number), (), INT32)[()]

    def _append(self, step: Step, shape: tuple[int, ...], dtype: DType) -> Input:
        self.made.append(step)
        return Input(Slot(self._inputs + len(self.made) - 1, dtype), shape)


def used_index(index: Index, roots: Index, axis: int) -> Index:
    """The index, less the axes other than `axis` along which `roots` are all the same."""
    free = frozenset().union(*(x.free for x in roots))
    return tuple(i if i in free or n == axis else const(0) for n, i in enumerate(index))


def side_by_side(totals: Index, index: Sequence[Expr]) -> tuple[Index, Expr]:
    """An index and a value that store all of a fold's totals. Several lie along a new first axis, as their bits."""
    if len(totals) == 1 and totals[0].dtype is not BOOL:
        return tuple(index), totals[0]
    which, bits = counter("which", len(totals)), bitcast(totals[0], carrier(totals))
    for number, total in enumerate(totals[1:], 1):
        bits = select(which == number, bitcast(total, bits.dtype), bits)
    return (which, *index), bits


def reader(stored: Input, totals: Index) -> Reader:
    """What reads back the totals that were stored `side_by_side`."""
    if len(totals) == 1 and totals[0].dtype is not BOOL:
        return lambda at: (stored[at],)
    return lambda at: tuple(bitcast(stored[number, *at], total.dtype) for number, total in enumerate(totals))
