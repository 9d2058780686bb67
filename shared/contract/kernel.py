"""A kernel: fused ops with one output, as the compiler hands them to a backend."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

from twinshade.shared.contract.layout import Layout
from twinshade.shared.dtypes import DType
from twinshade.shared.expressions import indices, rewrite
from twinshade.shared.expressions.expr import Expr, Index
from twinshade.shared.shapes import Shape

MAX_INPUTS = 7  # WebGPU guarantees eight storage buffers, and one is the output


class _ByValue:
    """Equal when the fields are. They are compared as a tuple, since `==` on an expression builds another."""

    def _values(self) -> tuple[Any, ...]:
        return tuple(getattr(self, field.name) for field in fields(self))  # type: ignore[arg-type]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByValue) and hash(self) == hash(other) and self._values() == other._values()

    def __hash__(self) -> int:
        return hash(self._values())


@dataclass(frozen=True, eq=False)
class Fold(_ByValue):
    """A reduction. `merged` combines the variables `left` and `right`; `totals` stand for the outcome."""

    terms: Index
    starts: Index
    left: Index
    right: Index
    merged: Index
    totals: Index

    def merge(self, a: Sequence[Expr], b: Sequence[Expr]) -> Index:
        return rewrite.spread(self.merged, [dict(zip((*self.left, *self.right), (*a, *b), strict=True))])[0]

    def with_terms(self, terms: Sequence[Expr]) -> "Fold":
        return replace(self, terms=tuple(terms))


class Groups(NamedTuple):
    """The output axes of a contraction: those of both factors, of the left, and of the right.

    The last are always the trailing axes, so that a quad is four of their elements.
    """

    batch: Shape
    m: Shape
    n: Shape


def find_groups(index: Index, left: Expr, right: Expr) -> Groups:
    first = len(index)
    while first and index[first - 1] not in left.free:
        first -= 1
    batch = tuple(axis for axis in range(first) if index[axis] in right.free)
    return Groups(batch, tuple(a for a in range(first) if a not in batch), tuple(range(first, len(index))))


class Operand(NamedTuple):
    """An array that a kernel reads."""

    dtype: DType
    layout: Layout


class Scalar(NamedTuple):
    """A number that a kernel is given at run time."""

    number: int
    name: str


@dataclass(frozen=True, eq=False)
class Kernel(_ByValue):
    """The output's element at `index` is `value`. Loads name slots of `inputs` and take a position.

    The form follows from the rest:

        map           no folds
        reduce        `folds` run over `axis`, in order, and later expressions use their totals
        row           the same, where `axis` is also the last of `index`
        contraction   one fold, whose term is the product of `factors`
    """

    ops: tuple[str, ...]
    shape: Shape
    dtype: DType
    inputs: tuple[Operand, ...]
    index: Index
    value: Expr
    axis: Expr | None = None
    folds: tuple[Fold, ...] = ()
    factors: Index = ()
    keep_flat: bool = False  # asks for the flat layout, since the output may well come back as an input

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def extent(self) -> int:
        return 1 if self.axis is None else self.axis.hi + 1

    @property
    def is_row(self) -> bool:
        return bool(self.index) and self.index[-1] is self.axis

    @property
    def work(self) -> int:
        """How many elements or terms it computes."""
        return self.size * (1 if self.is_row else self.extent)

    @property
    def terms(self) -> Index:
        return tuple(term for fold in self.folds for term in fold.terms)

    @cached_property
    def expressions(self) -> list[Expr]:
        return rewrite.walk((self.value, *self.terms))

    @cached_property
    def groups(self) -> Groups:
        return find_groups(self.index, *self.factors)

    def sizes(self, axes: Shape) -> Shape:
        return tuple(self.shape[axis] for axis in axes)

    def main_position(self, roots: Sequence[Expr]) -> Expr | None:
        """The position read from the largest input under `roots`. It decides which way memory runs."""
        found = rewrite.loads(roots)
        return max(found, key=lambda x: self.inputs[x.value.number].layout.size).args[0] if found else None

    def runs_along(self, var: Expr, *roots: Expr) -> bool:
        """Whether neighbouring values of `var` read neighbouring elements."""
        position = self.main_position(roots)
        return position is not None and indices.stride_of(position, var) == 1
