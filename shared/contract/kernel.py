"""A kernel: fused ops, as the compiler hands them to a backend."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import NamedTuple

from twinshade.shared.contract.layout import Layout
from twinshade.shared.definitions.composites import Binned, Composite, Score, Streamed
from twinshade.shared.definitions.fold import ByValue, Fold
from twinshade.shared.dtypes import DType, is_wide
from twinshade.shared.expressions import indices, rewrite
from twinshade.shared.expressions.expr import Expr, Index
from twinshade.shared.shapes import Shape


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


def stream_groups(index: Index, score: Expr, factor: Expr) -> Groups:
    """As `find_groups`, but with at most one axis of queries, so that a mask along it can be foreseen."""
    batch, m, n = find_groups(index, score, factor)
    keyed = Score.of(score).key.free
    queries = [axis for axis in m if index[axis].kind == "var" and index[axis] not in keyed][-1:]
    return Groups(tuple(sorted({*batch, *m}.difference(queries))), tuple(queries), n)


class Operand(NamedTuple):
    """An array that a kernel reads."""

    dtype: DType
    layout: Layout
    is_loose: bool = False  # whether its block was made for fewer elements than the layout has room for


class Scalar(NamedTuple):
    """A number that a kernel is given at run time. Each kernel counts its own, so like layers are equal kernels."""

    number: int
    name: str


@dataclass(frozen=True, eq=False)
class Kernel(ByValue):
    """The output's element at `index` is `value`. Loads name slots of `inputs` and take a position.

    The form follows from the rest:

        map           no folds
        reduce        `folds` run over `axis`, in order, and later expressions use their totals
        row           the same, where `axis` is also the last of `index`
        contraction   one fold, whose term is the product of `factors`
        patch         a map of shape (count, 4), whose rows replace the quads at `place` in an array laid out as `into`
        composite     as `composite` says

    A butterfly with `more` outputs has one for each plane.
    A map may have `more` outputs, which are flat. Each of `aliases` is an input and an output that are one buffer;
    the kernel reads that input only at the element that it writes.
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
    more: tuple[tuple[DType, Expr], ...] = ()
    aliases: tuple[tuple[int, int], ...] = ()
    place: Expr | None = None
    into: Layout | None = None
    composite: Composite | None = None

    @property
    def outputs(self) -> tuple[tuple[DType, Expr], ...]:
        return ((self.dtype, self.value), *self.more)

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
        if isinstance(self.composite, Binned):
            return self.size // self.shape[-1 - self.composite.back] * self.extent
        if isinstance(self.composite, Streamed):  # those of the larger of its two contractions
            rows, depth = self.size // prod(self.sizes(self.groups.n)), Score.of(self.factors[0]).depth.hi + 1
            return max(self.size, rows * depth) * self.extent
        return self.size * (1 if self.is_row else self.extent)

    @property
    def terms(self) -> Index:
        return tuple(term for fold in self.folds for term in fold.terms)

    @cached_property
    def expressions(self) -> list[Expr]:
        return rewrite.walk(
            (*(x for _, x in self.outputs), *self.terms, *(() if self.place is None else (self.place,)))
        )

    @cached_property
    def is_wide(self) -> bool:
        """Whether any number in it has 64 bits."""
        return any(is_wide(x.dtype) for x in self.expressions)

    @cached_property
    def groups(self) -> Groups:
        if isinstance(self.composite, Streamed):
            return stream_groups(self.index, *self.factors)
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
