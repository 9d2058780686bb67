"""Decides which values share a kernel.

Values are visited consumers first, so by the time we reach one we know every index at which it is
read, and by which kernels. Then it is either written into those reads or becomes a kernel of its own.
`costs` says where computing it in several readers, or several times in one, is better than storing it.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from math import prod
from typing import Any

from twinshade.shared.contract.plan import Target
from twinshade.shared.definitions.composites import Binned, Composite
from twinshade.shared.definitions.fold import Fold
from twinshade.shared.definitions.forms import MAX_INPUTS, Slot, load
from twinshade.shared.definitions.op import Definition, index_of
from twinshade.shared.dtypes import is_wide
from twinshade.shared.expressions import indices, rewrite
from twinshade.shared.expressions.expr import Expr, Index, limit_of, variable
from twinshade.shared.expressions.loops import MAX_TRIPS
from twinshade.shared.formulas import Formula
from twinshade.shared.shapes import strides

from . import costs
from .split import written_out
from .values import Value

MAX_COST = 320  # operations in one element's expression
NATIVE_COST = 4  # times as many where float64 is native, since its weights are those of pairs
MAX_INDEX = 100  # operations in the index of one read
MAX_FOLDS = 4


class Group:
    """A kernel in the making. Its expression is the root's element, with `replacements` expanded.

    Its loads number its own `sources`, so the groups of like layers have the very same expressions.
    """

    def __init__(self, root: Value, is_output: bool) -> None:
        self.root = root
        self.is_output = is_output  # then it must be stored row-major
        self.index = index_of(root.shape, root.limits)
        self.variables = frozenset(i for i in self.index if i.kind == "var")
        self.sources: dict[Value, Slot] = {}
        self.element = load(self.slot(root), self.index)
        self.replacements: dict[Expr, Expr] = {}
        self.members: list[Value] = []  # consumers first
        self.reads: set[Value] = set()  # what it would bind if nothing more joined
        self.folds: list[Fold] = []  # the last to run comes first
        self.axis: Expr | None = None
        self.extent = 1
        self.row: int | None = None  # in the row form, the first axis of a row
        self.factors: Index = ()
        self.product: tuple[Value, Index] | None = None  # the contraction, and its own index
        self.order: tuple[int, ...] | None = None  # of the root's axes, where the contraction dictates it
        self.place: Expr | None = None  # if the root is a patch
        self.composite: Composite | None = None
        self.cost = self.trips = self.waste = 0
        self.prologue = 0  # operations on each element of a vector, which every team repeats

    def slot(self, value: Value) -> Slot:
        return self.sources.get(value) or self.sources.setdefault(value, Slot(len(self.sources), value.dtype))


Reads = Mapping[Expr, int]  # each distinct load of a value, and about how often it is evaluated


def _extents(shape: Sequence[int], limits: Sequence[Formula | None]) -> list[tuple[int, int, Formula | None]]:
    return list(zip(strides(shape), shape, limits, strict=True))


def _uses(readers: Mapping[Group, Reads]) -> list[list[costs.Use]]:
    return [[_use(group, read, count) for read, count in reads.items()] for group, reads in readers.items()]


def _use(group: Group, read: Expr, count: int) -> costs.Use:
    """A tile of products shares its reads, and so do the lanes of a short row."""
    places = min(prod(var.hi + 1 for var in read.free), count)
    if group.factors:
        count //= costs.TILE
    elif group.index and group.root.shape[-1] <= 8 and group.index[-1] not in read.free:
        count //= min(group.root.shape[-1], 4)
    return costs.Use(places, max(count, places))


def _is_of_scalars(value: Value) -> bool:
    """Whether it is one number made from uniforms, as a wide scalar is from its words."""
    return value.definition is not None and not value.shape and all(x.scalar is not None for x in value.inputs)


def _per_term(definition: Definition) -> int:
    """What it adds to a prologue for each element of the vector."""
    return definition.cost + 1 if definition.fold else definition.cost * (definition.size > 1)


@lru_cache(maxsize=2048)
def _bound(
    roots: Index, bindings: tuple[tuple[Expr, Expr], ...], slots: tuple[Slot, ...]
) -> tuple[Index, list[tuple[int, Expr]]]:
    """`roots` at an index, reading from `slots`; and each load, with the number of the input that it reads."""
    reads = []

    def note(original: Expr, index: Index) -> Expr:
        reads.append((original.value.number, load(slots[original.value.number], index)))
        return reads[-1][1]

    return rewrite.spread(roots, [dict(bindings)], note)[0], reads


def fuse(values: list[Value], outputs: set[Value], target: Target) -> list[Group]:
    """The kernels, producers first."""
    return Fuser(values, outputs, target).groups[::-1]


class Fuser:
    def __init__(self, values: list[Value], outputs: set[Value], target: Target) -> None:
        self.outputs, self.target = outputs, target
        self.has_teams = target.fuses_rows and target.is_hardware
        self.groups: list[Group] = []
        self.reads: dict[Value, dict[Group, dict[Expr, int]]] = defaultdict(lambda: defaultdict(dict))
        self.reduced: dict[Value, int] = {}  # the extent of the reduction whose epilogue a value could be
        self.summarised: dict[Value, Expr | None] = {}  # what needs one total over a vector, with that vector's axis
        self.since_total: dict[Value, int] = {}  # the operations that each of those takes, for a term of the vector
        self.estimates: dict[Value, costs.Estimate] = {}
        self.unpacking: set[Value] = set()  # what packed values are made from, such as scales spread over their blocks
        self.parts: dict[Value, frozenset[Any]] = {}  # what a kernel will bind in place of a value
        for value in values:
            self._look_upstream(value)
        for value in reversed(values):
            if value.definition is not None and (value in self.reads or value in outputs):
                self._place(value, value.definition)

    def _look_upstream(self, value: Value) -> None:
        definition = value.definition
        if value.scalar is not None:
            estimate = costs.uniform(value.dtype)
        elif definition is None or value in self.outputs:
            estimate = costs.stored(value, value.size, value.dtype)
            if definition is not None and (made := self._estimate(value, definition)).is_free:
                estimate = made
        else:
            estimate = self._estimate(value, definition)
        self.estimates[value] = estimate
        if estimate.is_packed or (estimate.is_compact and estimate.nbytes > costs.HUGE):
            self.parts[value] = estimate.arrays
        elif value not in self.outputs and _is_of_scalars(value) and estimate.is_free:
            self.parts[value] = frozenset()
        if definition is None or (definition.composite and not definition.factors):
            return
        if definition.fold is not None:
            self.reduced[value] = definition.extent
            if value.size == 1 and self.has_teams:
                self.summarised[value] = definition.axis
        else:
            for x in value.inputs:
                if (axis := self.summarised.get(x)) is not None and value.size in (1, axis.hi + 1):
                    self.summarised[value] = axis
                if x in self.reduced and x.size == value.size:
                    self.reduced[value] = self.reduced[x]
        if value in self.summarised:
            self.since_total[value] = _per_term(definition) + max(
                (self.since_total.get(x, 0) for x in value.inputs), default=0
            )

    def _estimate(self, value: Value, definition: Definition) -> costs.Estimate:
        return costs.derived(value, definition, [self.estimates[x] for x in value.inputs])

    def _place(self, value: Value, definition: Definition) -> None:
        readers = {} if value in self.outputs else self.reads[value]
        if (
            readers
            and all(self._has_room(group, value) for group in readers)
            and self._absorb(value, definition, readers)
        ):
            return
        group = Group(value, value in self.outputs)
        self.groups.append(group)
        if definition.factors:
            self._join_contraction(group, value, definition, group.element, value.order)
        elif definition.composite:
            self._join_composite(group, value, definition)
        elif definition.fold is not None:
            self._join_fold(group, value, definition, group.element, None)
        else:
            self._join_map(group, value, definition, {group.element: value.size})
        if value.patch is not None:
            bindings = dict(zip(definition.index, group.index, strict=True))
            (group.place,) = self._instantiate(group, value, (value.patch.place,), bindings, value.size)

    def _absorb(self, value: Value, definition: Definition, readers: Mapping[Group, Reads]) -> bool:
        """Write a value into its readers, unless it is better stored."""
        if definition.composite and not definition.factors:
            return False
        is_map, estimate = definition.fold is None, self.estimates[value]
        uses = _uses(readers) if estimate.is_compact else []
        is_unpacking = value in self.unpacking or costs.stays_packed(estimate, uses)
        if is_map and (is_unpacking or definition.cost == 0 or estimate.is_free):
            if self._is_tangled(value, readers):
                return False
            self.unpacking.update(x for x in value.inputs if is_unpacking and self.estimates[x].is_compact)
            self._recompute(value, definition, readers)
            return True
        if self._is_prologue(value, definition, readers):
            for group, reads in readers.items():
                group.prologue += _per_term(definition) * len(reads)
                if is_map:
                    self._join_map(group, value, definition, reads)
                else:
                    self._join_fold(group, value, definition, next(iter(reads)), None)
            return True
        is_quicker = costs.is_recomputed(estimate, uses) and all(
            self._fits(group, definition, estimate.operations * len(reads)) for group, reads in readers.items()
        )
        # A reduction that can join its one reader keeps its own schedule, which is better than being written out.
        may_join = len(readers) == 1 and not (is_map and is_quicker)
        if may_join and self._try_join(*next(iter(readers.items())), value, definition):
            return True
        if is_quicker:
            self._recompute(value, definition if is_map else written_out(definition), readers)
        return is_quicker

    def _is_prologue(self, value: Value, definition: Definition, readers: Mapping[Group, Reads]) -> bool:
        """Whether it helps to normalise a vector for small products, each of which can do so for itself."""
        if not self.has_teams or definition.trips or sum(x.root.size * x.extent for x in readers) > costs.PROLOGUE:
            return False
        for group, reads in readers.items():
            is_product = group.folds and group.root.size > 1 and group.row is None and not group.factors
            if not is_product or group.composite or group.trips or group.cost + definition.cost * len(reads) > MAX_COST:
                return False
            if group.prologue + self.since_total.get(value, definition.cost) * len(reads) > costs.MOST_PROLOGUE:
                return False
            if definition.fold is not None:
                fits = len(reads) == 1 and len(group.folds) < MAX_FOLDS and not next(iter(reads)).free
            else:
                fits = all(read.free <= {group.axis} for read in reads)
            is_term = definition.fold is None and sum(reads.values()) == value.size == group.extent  # of that total
            if not fits or not (is_term or self.summarised.get(value) is group.axis):
                return False
        return True

    def _recompute(self, value: Value, definition: Definition, readers: Mapping[Group, Reads]) -> None:
        for group, reads in readers.items():
            self._join_map(group, value, definition, reads)

    def _fits(self, group: Group, definition: Definition, cost: int) -> bool:
        is_native = self.target.is_hardware and self.target.tiles_wide and definition.is_wide
        return group.cost + cost <= MAX_COST * (NATIVE_COST if is_native else 1)

    def _has_room(self, group: Group, value: Value) -> bool:
        arrays = (group.reads - {value}) | {x for x in value.inputs if x.scalar is None}
        if not self.parts.keys().isdisjoint(arrays):
            arrays = {part for x in arrays for part in self.parts.get(x, (x,))}
        most = MAX_INPUTS - (group.composite is not None)  # its schedule may bind a scratch buffer too
        if len(arrays) > most or (group.root.patch is not None and group.root.patch.target in arrays):
            return False
        bound = [(x.dtype, x.size) for x in (group.root, *arrays)]
        if group.composite is not None:
            return self.target.can_bind([*bound, (group.root.dtype, 1)])
        return len(arrays) <= len(group.reads) or self.target.can_bind(bound)

    def _is_tangled(self, value: Value, readers: Mapping[Group, Reads]) -> bool:
        """Whether views after this one have made its index so long that storing it is better."""
        if not any(x.size >= value.size for x in value.inputs):
            return False
        at = (i for reads in readers.values() for read in islice(reads, 1) for i in read.args)
        return len(rewrite.walk(at, lambda x: () if x.data else x.args)) > MAX_INDEX * len(readers)

    def _try_join(self, group: Group, reads: Reads, value: Value, definition: Definition) -> bool:
        if not self._fits(group, definition, definition.cost * len(reads)):
            return False
        if definition.fold is None:
            waste = self._waste(group, reads, value, definition)
            if waste is None or group.waste + waste > costs.LAUNCH:
                return False
            group.waste += waste
            self._join_map(group, value, definition, reads)
            return True
        read, *others = reads
        is_direct = all(x.free <= group.variables and not any(i.data for i in x.args) for x in reads)
        has_loops = group.trips or (definition.trips and not definition.composite)
        if not is_direct or group.factors or group.composite or has_loops:
            return False
        if others or group.root.patch:
            has_room = len(group.folds) + len(reads) <= MAX_FOLDS and (not group.folds or group.axis is definition.axis)
            if definition.factors or not has_room or not self._is_shared_out(group, value, reads, definition.extent):
                return False
            for read in reads:
                self._join_fold(group, value, definition, read, None)
            return True
        if definition.factors:
            if is_wide(group.root.dtype) and not (self.target.tiles_wide and definition.is_wide):
                return False
            order = self._contraction_order(group, value, read)
            if order is not None:
                self._join_contraction(group, value, definition, read, order)
            return order is not None
        row = None if value.size >= group.root.size else self._row_start(group, value, read, definition.extent)
        if row is None and value.size < group.root.size:
            return False
        if group.folds and (group.row != row or group.axis is not definition.axis or len(group.folds) == MAX_FOLDS):
            return False
        self._join_fold(group, value, definition, read, row)
        return True

    def _is_shared_out(self, group: Group, value: Value, reads: Reads, extent: int) -> bool:
        """Whether a reduction can run in a patch, or in a kernel whose pairs of elements each read a pair of it."""
        root = group.root
        if not self.has_teams or group.row is not None or not all(read.free <= group.variables for read in reads):
            return False
        if root.patch is not None:
            return len(reads) == 1 and root.size <= 2 * value.size and root.size * extent <= costs.IN_PATCH
        is_paired = root.shape[-1:] == (len(reads),) == (2,) and value.size == root.size
        return is_paired and not any(group.index[-1] in read.free for read in reads)

    def _waste(self, group: Group, reads: Reads, value: Value, definition: Definition) -> int | None:
        """The work that writing a map into its reads would repeat, or None if it must not be."""
        if definition.trips:
            once_each = all(read.free <= group.variables for read in reads) and not (group.folds or group.composite)
            if not once_each or group.trips + definition.trips * len(reads) > MAX_TRIPS:
                return None
        if group.prologue and all(read.free == {group.axis} for read in reads):
            return group.root.size * group.extent * definition.cost
        repeats = sum(reads.values()) - value.size
        if repeats <= 0 and len(reads) == 1:
            return 0
        if value not in self.reduced:
            return max(repeats, 0) * definition.cost
        # It is free in a reduction's epilogue, unless that reduction can come here too.
        (read, *others), extent = reads, self.reduced[value]
        if self._is_shared_out(group, value, reads, extent) and not (group.factors or group.composite):
            return 0
        is_per_output = value.size == group.root.size and read.free <= group.variables
        can_follow = is_per_output or self._row_start(group, value, read, extent) is not None
        return 0 if can_follow and not (others or group.factors or group.composite) else None

    def _row_start(self, group: Group, value: Value, read: Expr, extent: int) -> int | None:
        """Where the root's rows begin, if `value` has one element for each row of `extent` elements."""
        shape = group.root.shape
        if not self.target.fuses_rows or value.size * extent != group.root.size:
            return None
        start = next((axis for axis in range(len(shape)) if prod(shape[axis:]) == extent), None)
        return start if start is not None and read.free <= set(group.index[:start]) else None

    def _contraction_order(self, group: Group, value: Value, read: Expr) -> tuple[int, ...] | None:
        """The order of the root's axes in which its elements line up with the contraction's, if any does."""
        root = group.root
        if group.folds or value.size != root.size:
            return None
        position = indices.ravel(read.args, value.shape)
        steps = indices.terms_of(position)[0]
        order = tuple(sorted(root.order, key=lambda axis: -steps.get(group.index[axis], root.size)))
        lined_up = position is indices.ravel([group.index[a] for a in order], [root.shape[a] for a in order])
        return order if lined_up and (not group.is_output or root.is_row_major(order)) else None

    def _admit(self, group: Group, value: Value, definition: Definition, copies: int = 1) -> None:
        group.members.append(value)
        group.reads.discard(value)
        group.cost += definition.cost * copies
        group.trips += definition.trips * copies

    def _instantiate(self, group: Group, value: Value, roots: Index, bindings: dict[Expr, Expr], count: int) -> Index:
        """A definition's expressions at an index, with their loads noted as reads of its inputs."""
        found, loads = _bound(roots, tuple(bindings.items()), tuple(map(group.slot, value.inputs)))
        for number, read in loads:
            source = value.inputs[number]
            if source.scalar is None:
                group.reads.add(source)
            reads = self.reads[source][group]
            reads[read] = max(reads.get(read, 0), count)
        return found

    def _join_map(self, group: Group, value: Value, definition: Definition, reads: Reads) -> None:
        self._admit(group, value, definition, len(reads))
        for read, count in reads.items():
            bindings = dict(zip(definition.index, read.args, strict=True))
            count *= max(definition.trips, 1)
            (group.replacements[read],) = self._instantiate(group, value, (definition.value,), bindings, count)

    def _join_fold(self, group: Group, value: Value, definition: Definition, read: Expr, row: int | None) -> None:
        shape = group.root.shape
        group.row, group.extent, group.axis = row, definition.extent, definition.axis
        assert group.axis is not None
        k = group.axis if row is None else indices.ravel(group.index[row:], shape[row:])
        self._join_reduction(group, value, definition, read, read.args, k)

    def _join_composite(self, group: Group, value: Value, definition: Definition) -> None:
        """It is the root. Maps may join what it reads, and nothing follows it."""
        self._admit(group, value, definition)
        group.composite, group.order, group.axis = definition.composite, value.order, definition.axis
        bins = value.shape[-1 - definition.composite.back] if isinstance(definition.composite, Binned) else 1
        bindings = dict(zip(definition.index, group.index, strict=True))
        count = value.size // bins * definition.extent
        group.replacements[group.element], *terms = self._instantiate(group, value, definition.roots, bindings, count)
        group.folds += [definition.fold.with_terms(terms)] if definition.fold else []

    def _join_contraction(
        self, group: Group, value: Value, definition: Definition, read: Expr, order: tuple[int, ...]
    ) -> None:
        # Work may stop at a length only if the root's elements end there too.
        shared = set(_extents([group.root.shape[a] for a in order], [limit_of(group.index[a]) for a in order]))
        index = index_of(value.shape, (x[2] if x in shared else None for x in _extents(value.shape, value.limits)), "c")
        group.product, group.order, group.composite = (value, index), order, definition.composite
        group.extent, group.axis = definition.extent, definition.axis
        assert group.axis is not None
        self._join_reduction(group, value, definition, read, index, group.axis)

    def _join_reduction(
        self, group: Group, value: Value, definition: Definition, read: Expr, index: Index, k: Expr
    ) -> None:
        fold, axis = definition.fold, definition.axis
        assert fold is not None and axis is not None
        self._admit(group, value, definition)
        totals = tuple(variable(f"total{len(group.folds)}_{n}", t.dtype) for n, t in enumerate(fold.totals))
        bindings = dict(zip(definition.index, index, strict=True))
        count = min(value.size, group.root.size)
        roots = (*fold.terms, *definition.factors)
        inner = self._instantiate(group, value, roots, bindings | {axis: k}, count * definition.extent)
        group.folds.append(replace(fold, terms=inner[: len(totals)], totals=totals))
        group.factors = inner[len(totals) :]
        bindings.update(zip(fold.totals, totals, strict=True))
        (group.replacements[read],) = self._instantiate(group, value, (definition.value,), bindings, count)
