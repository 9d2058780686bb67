"""The compiler's input, which is hashable so that it can key a cache, and its working copy of that."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from twinshade.shared.contract.layout import Layout
from twinshade.shared.definitions.op import Definition, Spec
from twinshade.shared.errors import LimitError


class Leaf(NamedTuple):
    """An array that the caller brings. With no layout it is a scalar, given as a uniform."""

    spec: Spec
    layout: Layout | None


class Graph(NamedTuple):
    """Steps, each after the steps that it names as inputs."""

    steps: tuple[tuple[Definition | Leaf, tuple[int, ...]], ...]
    outputs: tuple[int, ...]
    spares: tuple[int, ...] = ()  # worth keeping if they are stored anyway
    once: bool = False  # whether compile time matters more than run time


class Value:
    """One array of the graph. If it is stored, its axes run in `order` and its elements sit in `layout`."""

    def __init__(self, source: Definition | Leaf, inputs: list[Value], scalar: int | None = None) -> None:
        self.definition = source if isinstance(source, Definition) else None
        self.layout = source.layout if isinstance(source, Leaf) else None
        self.inputs = inputs
        self.scalar = scalar  # its number among the plan's scalars
        self.label = "scalar"
        self.shape, self.dtype = source.spec
        self.size = prod(self.shape)
        self.order = tuple(range(len(self.shape)))

    @property
    def is_input(self) -> bool:
        return self.definition is None and self.scalar is None

    def is_row_major(self, order: tuple[int, ...]) -> bool:
        long = [axis for axis in order if self.shape[axis] > 1]
        return long == sorted(long)

    def too_large(self, cause: LimitError) -> LimitError:
        name = self.definition.name if self.definition else "asarray"
        return LimitError(
            f"{name}: a {self.dtype} array of shape {self.shape} is too large: {cause}; work on it in pieces"
        )


def values_of(graph: Graph) -> list[Value]:
    values: list[Value] = []
    scalars = 0
    for source, inputs in graph.steps:
        is_scalar = isinstance(source, Leaf) and source.layout is None
        values.append(Value(source, [values[number] for number in inputs], scalars if is_scalar else None))
        scalars += is_scalar
        if isinstance(source, Definition):
            for slot, label in source.labels.items():
                values[inputs[slot]].label = label
    return values
