"""Decides which values share a kernel.

Values are visited consumers first, so by the time we reach one we know every index at which it is
read, and by which kernels. Then it is either written into those reads or becomes a kernel of its own.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from math import prod

from twinshade.shared.contract.kernel import MAX_INPUTS, Fold
from twinshade.shared.contract.plan import Target
from twinshade.shared.definitions.forms import load
from twinshade.shared.definitions.op import Definition, index_of
from twinshade.shared.expressions import indices, rewrite
from twinshade.shared.expressions.expr import Expr, Index, coordinate, counter, variable
from twinshade.shared.expressions.loops import MAX_TRIPS

from .values import Value

MAX_COST = 320  # operations in one element's expression
MAX_INDEX = 100  # operations in the index of one read
MAX_FOLDS = 4
MAX_WASTE = 2**18  # operations done again to save a launch, which costs about as much


class Group:
    """A kernel in the making. Its expression is the root's element, with `replacements` expanded."""

    def __init__(self, root: Value, is_output: bool) -> None:
        self.root = root
        self.is_output = is_output  # then it must be stored row-major
        self.index = index_of(root.shape)
        self.variables = frozenset(i for i in self.index if i.kind == "var")
        self.element = load(root, self.index)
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
        self.cost = self.trips = self.waste = 0


Reads = Mapping[Expr, int]  # each distinct load of a value, and about how often it is evaluated


def fuse(values: list[Value], outputs: set[Value], target: Target) -> list[Group]:
    """The kernels, producers first."""
    return Fuser(values, outputs, target).groups[::-1]


class Fuser:
    def __init__(self, values: list[Value], outputs: set[Value], target: Target) -> None:
        self.outputs, self.target = outputs, target
        self.groups: list[Group] = []
        self.reads: dict[Value, dict[Group, dict[Expr, int]]] = defaultdict(lambda: defaultdict(dict))
        self.reduced: dict[Value, int] = {}  # the extent of the reduction whose epilogue a value could be
        self.generated: dict[Value, int] = {}  # the cost of a value that reads no array at all
        for value in values:
            self._look_upstream(value)
        for value in reversed(values):
            if value.definition is not None and (value in self.reads or value in outputs):
                self._place(value, value.definition)

    def _look_upstream(self, value: Value) -> None:
        definition = value.definition
        if definition is None:
            if value.scalar is not None:
                self.generated[value] = 0
        elif definition.fold is not None:
            self.reduced[value] = definition.extent
        else:
            for x in value.inputs:
                if x in self.reduced and x.size == value.size:
                    self.reduced[value] = self.reduced[x]
            cost = definition.cost + sum(self.generated.get(x, MAX_COST) for x in value.inputs)
            if cost <= 24 and not definition.trips:
                self.generated[value] = cost

    def _place(self, value: Value, definition: Definition) -> None:
        readers = {} if value in self.outputs else self.reads[value]
        if readers and all(self._has_room(group, value) for group in readers):
            is_free = definition.fold is None and (definition.cost == 0 or value in self.generated)
            if is_free and not self._is_tangled(value, readers):
                for group, reads in readers.items():
                    self._join_map(group, value, definition, reads)
                return
            if not is_free and len(readers) == 1 and self._try_join(*next(iter(readers.items())), value, definition):
                return
        group = Group(value, value in self.outputs)
        self.groups.append(group)
        if definition.factors:
            self._join_contraction(group, value, definition, group.element, value.order)
        elif definition.fold is not None:
            self._join_fold(group, value, definition, group.element, None)
        else:
            self._join_map(group, value, definition, {group.element: value.size})

    def _has_room(self, group: Group, value: Value) -> bool:
        arrays = (group.reads - {value}) | {x for x in value.inputs if x.scalar is None}
        if len(arrays) > MAX_INPUTS:
            return False
        return len(arrays) <= len(group.reads) or self.target.can_bind((x.dtype, x.size) for x in (group.root, *arrays))

    def _is_tangled(self, value: Value, readers: Mapping[Group, Reads]) -> bool:
        """Whether views after this one have made its index so long that storing it is better."""
        if not any(x.size >= value.size for x in value.inputs):
            return False
        at = (i for reads in readers.values() for read in islice(reads, 1) for i in read.args)
        return len(rewrite.walk(at, lambda x: () if x.data else x.args)) > MAX_INDEX * len(readers)

    def _try_join(self, group: Group, reads: Reads, value: Value, definition: Definition) -> bool:
        if group.cost + definition.cost * len(reads) > MAX_COST:
            return False
        if definition.fold is None:
            waste = self._waste(group, reads, value, definition)
            if waste is None or group.waste + waste > MAX_WASTE:
                return False
            group.waste += waste
            self._join_map(group, value, definition, reads)
            return True
        read, *others = reads
        is_direct = read.free <= group.variables and not any(i.data for i in read.args)
        if others or not is_direct or group.factors or group.trips or definition.trips:
            return False
        if definition.factors:
            order = self._contraction_order(group, value, read)
            if order is not None:
                self._join_contraction(group, value, definition, read, order)
            return order is not None
        row = None if value.size >= group.root.size else self._row_start(group, value, read, definition.extent)
        if row is None and value.size < group.root.size:
            return False
        if group.folds and ((group.row, group.extent) != (row, definition.extent) or len(group.folds) == MAX_FOLDS):
            return False
        self._join_fold(group, value, definition, read, row)
        return True

    def _waste(self, group: Group, reads: Reads, value: Value, definition: Definition) -> int | None:
        """The work that writing a map into its reads would repeat, or None if it must not be."""
        if definition.trips:
            once_each = all(read.free <= group.variables for read in reads) and not group.folds
            if not once_each or group.trips + definition.trips * len(reads) > MAX_TRIPS:
                return None
        repeats = sum(reads.values()) - value.size
        if repeats <= 0 and len(reads) == 1:
            return 0
        if value not in self.reduced:
            return max(repeats, 0) * definition.cost
        # It is free in a reduction's epilogue, unless that reduction can come here too.
        (read, *others), extent = reads, self.reduced[value]
        is_per_output = value.size == group.root.size and read.free <= group.variables
        can_follow = is_per_output or self._row_start(group, value, read, extent) is not None
        return 0 if can_follow and not others and not group.factors else None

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

        def note(original: Expr, index: Index) -> Expr:
            source = value.inputs[original.value.number]
            read = load(source, index)
            if source.scalar is None:
                group.reads.add(source)
            reads = self.reads[source][group]
            reads[read] = max(reads.get(read, 0), count)
            return read

        return rewrite.spread(roots, [bindings], note)[0]

    def _join_map(self, group: Group, value: Value, definition: Definition, reads: Reads) -> None:
        self._admit(group, value, definition, len(reads))
        for read, count in reads.items():
            bindings = dict(zip(definition.index, read.args, strict=True))
            count *= max(definition.trips, 1)
            (group.replacements[read],) = self._instantiate(group, value, (definition.value,), bindings, count)

    def _join_fold(self, group: Group, value: Value, definition: Definition, read: Expr, row: int | None) -> None:
        shape = group.root.shape
        group.row, group.extent, group.axis = row, definition.extent, counter("k", definition.extent)
        k = group.axis if row is None else indices.ravel(group.index[row:], shape[row:])
        self._join_reduction(group, value, definition, read, read.args, k)

    def _join_contraction(
        self, group: Group, value: Value, definition: Definition, read: Expr, order: tuple[int, ...]
    ) -> None:
        index = tuple(coordinate(f"c{axis}", n) for axis, n in enumerate(value.shape))
        group.product, group.order = (value, index), order
        group.extent, group.axis = definition.extent, counter("k", definition.extent)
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
