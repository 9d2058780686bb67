"""Replaces each composite value by its expansion, as far as a target has no schedule for it."""

from functools import lru_cache

from twinshade.shared.contract.plan import Target
from twinshade.shared.definitions.op import Definition, Spec
from twinshade.shared.dtypes import INT32
from twinshade.shared.expansions import Step, expansion
from twinshade.shared.formulas import Formula

from .values import Leaf, Value


def expand_composites(values: list[Value], target: Target) -> list[Value]:
    """The values in order, with the steps of its expansion before each."""
    ordered = []
    for value in values:
        if value.definition is not None and value.definition.composite is not None:
            known = list(value.inputs)
            for source, inputs in _expansion(value.definition, len(known), target):
                if isinstance(source, int):
                    known.append(Value(Leaf(Spec((), INT32), None), [], Formula.of(source)))
                else:
                    known.append(Value(source, [known[n] for n in inputs]))
            ordered += known[len(value.inputs) : -1]
            value.definition, value.inputs = known[-1].definition, known[-1].inputs
        ordered.append(value)
    return ordered


@lru_cache(maxsize=256)
def _expansion(whole: Definition, inputs: int, target: Target) -> list[Step]:
    return expansion(whole, inputs, target.offers)
