"""Replaces each composite value by its expansion, as far as a target has no schedule for it."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

from twinshade.shared.contract.plan import Target
from twinshade.shared.definitions.composites import Composite
from twinshade.shared.definitions.op import Definition, Spec
from twinshade.shared.dtypes import INT32
from twinshade.shared.expansions import Step, expansion
from twinshade.shared.formulas import Formula

from .values import Leaf, Value


def expand_composites(values: list[Value], target: Target) -> list[Value]:
    """The values in order, with the steps of its expansion before each."""
    ordered = []
    for value in values:
        if (whole := value.definition) is not None and whole.composite is not None:
            known = list(value.inputs)
            parts = whole.name, whole.spec, whole.index, whole.value, whole.axis, whole.fold, whole.factors
            for source, inputs in _expansion(parts, whole.composite, len(known), target):
                if isinstance(source, int):
                    known.append(Value(Leaf(Spec((), INT32), None), [], Formula.of(source)))
                else:
                    known.append(Value(source, [known[n] for n in inputs]))
            ordered += known[len(value.inputs) : -1]
            value.definition, value.inputs = known[-1].definition, known[-1].inputs
        ordered.append(value)
    return ordered


@lru_cache(maxsize=256)
def _expansion(parts: tuple[Any, ...], composite: Composite, inputs: int, target: Target) -> list[Step]:
    """Kept by value: each expansion has loop variables of its own, which would make like layers' kernels differ."""
    return expansion(replace(Definition(*parts), composite=composite), inputs, target.offers)
