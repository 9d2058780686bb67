"""Evaluates a kernel over a whole box of indices at once, with an array axis for each variable."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from twinshade.shared.contract.kernel import Kernel
from twinshade.shared.definitions.composites import Ordering
from twinshade.shared.definitions.fold import Fold
from twinshade.shared.dtypes import BOOL, HostArray
from twinshade.shared.expressions import indices, rewrite, semantics
from twinshade.shared.expressions.expr import Expr, limit_of

_PIECE = 2**21  # elements in one temporary; larger boxes are cut up


def _needed(index: Expr, words: Mapping[Any, int]) -> range:
    """The values of an index that this run needs. `words` holds scalars by number, and lengths by formula."""
    limit = limit_of(index)
    return range(index.hi + 1 if limit is None else words[limit])


class Evaluator:
    """`box` gives the range of each index variable, in the order of the arrays' axes."""

    def __init__(self, inputs: Sequence[HostArray], words: Mapping[Any, int], box: Sequence[tuple[Any, range]]) -> None:
        self.inputs, self.words, self.box = inputs, words, box
        self.axes = {var: axis for axis, (var, _) in enumerate(box) if var is not None and var.kind == "var"}
        grids = np.ix_(*(np.arange(span.start, span.stop, dtype=np.int32) for _, span in box))
        self.known: dict[Expr, Any] = {var: grids[axis] for var, axis in self.axes.items()}

    def values(self, roots: Sequence[Expr], given: Mapping[Expr, Any] | None = None) -> list[Any]:
        done = {**self.known, **(given or {})}
        uses = Counter(roots)

        def children(x: Expr) -> Sequence[Expr]:
            if x in done or (
                x.kind == "load" and (view := self._strided(x)) is not None and done.setdefault(x, view) is view
            ):
                return ()
            return rewrite.invariants(x) if x.kind == "loop" else x.args

        needs: dict[Expr, Sequence[Expr]] = {}
        order = rewrite.walk(roots, lambda x: needs.setdefault(x, children(x)))
        uses.update(arg for x in order for arg in needs[x])
        for x in order:
            if x not in done:
                args = [done[arg] for arg in needs[x]]
                done[x] = (
                    self._loop(x, dict(zip(needs[x], args, strict=True))) if x.kind == "loop" else self._apply(x, args)
                )
            for arg in needs[x]:
                uses[arg] -= 1
                if not uses[arg]:
                    del done[arg]
        return [done[root] for root in roots]

    def _loop(self, node: Expr, outside: dict[Expr, Any]) -> list[Any]:
        count, carried, starts, updates = rewrite.loop_parts(node)
        state = [outside[start] for start in starts]
        for trip in _needed(count, self.words):
            state = self.values(updates, outside | {count: np.int32(trip)} | dict(zip(carried, state, strict=True)))
        return state

    def _apply(self, x: Expr, args: Sequence[Any]) -> Any:
        if x.kind == "const":
            return x.dtype.type(x.value)
        if x.kind == "length":
            return np.uint32(self.words[x.value]).view(np.int32)
        if x.kind == "uniform":
            word = np.uint32(self.words[x.value.number])
            return word != 0 if x.dtype is BOOL else word.view(x.dtype)
        if x.kind == "load":
            return np.take(self.inputs[x.value.number], args[0], mode="clip").astype(x.dtype, copy=False)
        if x.kind == "result":
            return args[0][x.value]
        if x.kind == "sum":
            parts = sorted((arg * np.int32(c) for arg, c in zip(args, x.value[0], strict=True)), key=np.size)
            return sum(parts, np.int32(x.value[1]))
        if x.kind == "quotient":
            return args[0] // np.int32(x.value)
        if x.kind == "remainder":
            return args[0] % np.int32(x.value)
        return semantics.apply(x.kind, x.dtype, args)

    def _strided(self, x: Expr) -> HostArray | None:
        """A load as a view of its input, if its position is linear in the box and stays in range."""
        position, data = x.args[0], self.inputs[x.value.number]
        terms, start = indices.terms_of(position)
        if position.lo < 0 or position.hi >= data.size or not all(term in self.axes for term in terms):
            return None
        shape, strides = [1] * len(self.box), [0] * len(self.box)
        for var, step in terms.items():
            axis = self.axes[var]
            start += step * self.box[axis][1].start
            shape[axis], strides[axis] = len(self.box[axis][1]), step * data.itemsize
        view = np.lib.stride_tricks.as_strided(data[start:], shape, strides, writeable=False)
        return view.astype(x.dtype, copy=False)

    def full_rank(self, value: Any) -> HostArray:
        return np.reshape(value, (1,) * len(self.box)) if np.ndim(value) == 0 else value

    def fold(self, fold: Fold) -> list[Any]:
        """Merge along the last axis by halves, which keeps long float sums accurate."""
        extent = len(self.box[-1][1])
        terms = [self.full_rank(term) for term in self.values(fold.terms)]
        shape = np.broadcast_shapes(*(term.shape for term in terms))[:-1]
        terms = [np.broadcast_to(term, (*shape, extent)) for term in terms]
        while extent > 1:
            half = extent // 2
            sides = [t[..., :half] for t in terms] + [t[..., half : 2 * half] for t in terms]
            merged = self.values(fold.merged, dict(zip((*fold.left, *fold.right), sides, strict=True)))
            merged = [np.broadcast_to(m, (*shape, half)) for m in merged]
            if extent % 2:
                merged = [np.concatenate([m, t[..., -1:]], -1) for m, t in zip(merged, terms, strict=True)]
            terms, extent = merged, extent - half
        return terms

    def contract(self, kernel: Kernel) -> HostArray:
        batch, m, n = kernel.groups
        sizes = [len(span) for _, span in self.box]
        matrices = []
        for factor, own, other in zip(self.values(kernel.factors), (m, n), (n, m), strict=True):
            whole = np.broadcast_to(factor, [1 if axis in other else size for axis, size in enumerate(sizes)])
            ordered = whole.transpose(*batch, *own, *other, -1)
            matrices.append(ordered.reshape(prod(sizes[axis] for axis in batch), -1, sizes[-1]))
        order = (*batch, *m, *n)
        product = (matrices[0] @ matrices[1].transpose(0, 2, 1)).reshape([sizes[axis] for axis in order])
        return product.transpose(np.argsort(order))[..., None]


def _pieces(spans: list[range], cost: int, cuttable: Sequence[int]) -> Iterator[list[range]]:
    """Cut a box, outer axes first, until each piece has few elements. One element takes `cost`."""
    axis = next((axis for axis in cuttable if len(spans[axis]) > 1), None)
    if axis is None or cost * prod(len(spans[axis]) for axis in cuttable) <= _PIECE:
        yield spans
        return
    half = len(spans[axis]) // 2
    for part in (spans[axis][:half], spans[axis][half:]):
        yield from _pieces([*spans[:axis], part, *spans[axis + 1 :]], cost, cuttable)


def run_kernel(
    kernel: Kernel, inputs: Sequence[HostArray], words: Mapping[Any, int], outputs: Sequence[HostArray]
) -> None:
    results = [x.reshape(kernel.shape if kernel.place is None else (-1, 4)) for x in outputs]
    terms = range(1) if kernel.axis is None else _needed(kernel.axis, words)
    cuttable, cost = list(range(len(kernel.shape))), kernel.extent
    if kernel.factors:
        batch, m, n = kernel.groups
        cuttable, cost = sorted((*batch, *m)), max(cost, prod(kernel.sizes(n)))
    if kernel.place is not None:
        cuttable = [0]
    if is_sort := isinstance(kernel.composite, Ordering):
        cuttable, cost = cuttable[:-1], kernel.shape[-1]
    for spans in _pieces([_needed(i, words) for i in kernel.index], cost, cuttable):
        box = [*zip(kernel.index, spans, strict=True), (kernel.axis, terms)]
        evaluator = Evaluator(inputs, words, box)
        for fold in kernel.folds:
            totals = [evaluator.contract(kernel)] if kernel.factors else evaluator.fold(fold)
            evaluator.known.update(zip(fold.totals, totals, strict=True))
        where: Any = tuple(slice(span.start, span.stop) for span in spans)
        if kernel.place is not None:
            where = np.broadcast_to(evaluator.full_rank(evaluator.values([kernel.place])[0])[:, 0, 0], len(spans[0]))
        values = evaluator.values([value for _, value in kernel.outputs])
        if is_sort:
            values = [np.argsort(np.broadcast_to(values[0], (*map(len, spans), 1)), axis=-2, stable=True)]
        for result, value in zip(results, list(map(np.array, values)) if kernel.aliases else values, strict=True):
            result[where] = evaluator.full_rank(value)[..., 0]
