"""Names for graphs and kernels that are the same in every process, whoever wrote their ops."""

import hashlib
import weakref
from collections.abc import Sequence
from typing import Any

from twinshade.compiler import Carried, Graph
from twinshade.shared.contract.kernel import Kernel
from twinshade.shared.definitions.op import Definition
from twinshade.shared.expressions import rewrite
from twinshade.shared.expressions.expr import Expr, Index

_known: weakref.WeakKeyDictionary[Definition, str] = weakref.WeakKeyDictionary()


def digest(*facts: Any) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def of_graph(graph: Graph) -> str:
    steps = [(_of_definition(x) if isinstance(x, Definition) else x, inputs) for x, inputs in graph.steps]
    return digest(steps, graph[1:])


def of_kernel(kernel: Kernel) -> str:
    """Whatever its ops are called, and whether or not it runs in place."""
    parts = [kernel.index, [value for _, value in kernel.outputs], *((*x.terms, *x.merged) for x in kernel.folds)]
    facts = kernel.shape, kernel.dtype, kernel.inputs, kernel.composite, [fold.is_rough for fold in kernel.folds]
    return digest(*facts, kernel.extent, _rows(parts))


def _of_definition(definition: Definition) -> str:
    if definition not in _known:
        fold, region = definition.fold, definition.region
        parts: list[Index] = [definition.index, definition.roots, definition.factors]
        parts += [fold.starts, fold.merged, fold.totals] if fold else []
        parts += [region.index, region.place, () if region.written is None else (region.written,)] if region else []
        facts: list[Any] = [definition.name, definition.spec, definition.extent, definition.labels]
        facts += [region and region[:2], definition.composite, fold and fold.is_rough]
        if isinstance(definition, Carried):
            facts += [of_graph(definition.loop.body), definition.loop[1:], definition.number]
        _known[definition] = digest(facts, _rows(parts))
    return _known[definition]


def _rows(parts: Sequence[Sequence[Expr]]) -> list[Any]:
    numbers: dict[Expr, int] = {}
    rows: list[Any] = []
    for x in rewrite.walk((x for part in parts for x in part), _operands):
        numbers[x] = len(numbers)
        value = x.value[::2] if x.kind == "var" else None if x.kind == "loop" else x.value
        rows.append((x.kind, x.dtype.char, value, x.lo, x.hi, [numbers[arg] for arg in _operands(x)]))
    return [*rows, [[numbers[x] for x in part] for part in parts]]


def _operands(x: Expr) -> Index:
    return (*x.value, *x.args) if x.kind == "loop" else x.args
