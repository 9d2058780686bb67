"""The compiler's input, which is hashable so that it can key a cache, and its working copy of that."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import NamedTuple

from twinshade.shared.contract.layout import Layout
from twinshade.shared.definitions.op import Definition, Spec
from twinshade.shared.errors import LimitError
from twinshade.shared.expressions.expr import Expr, limit_of
from twinshade.shared.formulas import Formula


class Leaf(NamedTuple):
    """An array that the caller brings. With no layout it is a scalar, given as a uniform."""

    spec: Spec
    layout: Layout | None
    is_loose: bool = False  # whether the caller's block may be one for fewer elements


class Graph(NamedTuple):
    """Steps, each after the steps that it names as inputs.

    The plan may patch the leaves that are `donated`. Where it `reuses` them, it may do anything with their memory.
    """

    steps: tuple[tuple[Definition | Leaf, tuple[int, ...]], ...]
    outputs: tuple[int, ...]
    spares: tuple[int, ...] = ()  # worth keeping if they are stored anyway
    once: bool = False  # whether compile time matters more than run time
    donated: tuple[int, ...] = ()
    reuses: bool = False
    is_body: bool = False  # of a loop, so that its outputs must be flat


class Loop(NamedTuple):
    """A graph that is run repeatedly. Its first leaves are the trip's number and then the loop's inputs.

    The first inputs are carried: each output takes the place of one. The count of trips is a formula, or else the
    last input. A loop that `is_conditional` ends early once the first carried value is False.
    """

    body: Graph
    count: Formula | None  # type: ignore[assignment]
    is_conditional: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class Carried(Definition):
    """What a loop leaves in one of its carried values. It has no expression."""

    loop: Loop
    number: int

    @cached_property
    def varies(self) -> bool:
        steps = (step for step, _ in self.loop.body.steps if isinstance(step, Definition))
        return self.loop.count is not None or any(map(limit_of, self.index)) or any(step.varies for step in steps)

    @cached_property
    def is_costly(self) -> bool:
        return True


class Value:
    """One array of the graph. If it is stored, its axes run in `order` and its elements sit in `layout`."""

    def __init__(self, source: Definition | Leaf, inputs: list[Value], scalar: int | Formula | None = None) -> None:
        self.carried = source if isinstance(source, Carried) else None
        self.definition = source if isinstance(source, Definition) and not self.carried else None
        self.layout = source.layout if isinstance(source, Leaf) else None
        self.is_input = self.layout is not None
        self.is_loose = isinstance(source, Leaf) and source.is_loose
        self.limits = tuple(map(limit_of, source.index)) if isinstance(source, Definition) else ()
        self.inputs = inputs
        self.scalar = scalar  # its number among the plan's scalars, or the constant that it is
        self.name = source.name if isinstance(source, Definition) else "asarray"
        self.names: tuple[str, ...] = (self.name,)  # of all the ops that it stands for
        self.label = "scalar"
        self.shape, self.dtype = source.spec
        self.size = prod(self.shape)
        self.order = tuple(range(len(self.shape)))
        self.patch: Patch | None = None

    def is_row_major(self, order: tuple[int, ...]) -> bool:
        long = [axis for axis in order if self.shape[axis] > 1]
        return long == sorted(long)

    def too_large(self, cause: LimitError) -> LimitError:
        return LimitError(
            f"{self.name}: a {self.dtype} array of shape {self.shape} is too large: {cause}; work on it in pieces"
        )


class Patch(NamedTuple):
    """Says of a value that its rows replace the quads at `place` in `target`, which thereby becomes `result`."""

    target: Value
    place: Expr
    result: Value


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
