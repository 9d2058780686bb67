"""A function's graph for some lengths, with inputs and outputs in forms that JavaScript's typed arrays can hold.

Complex numbers cross as pairs of floats and float16 as float32, converted within the plan. Every output is
computed by the plan, even one that is an input or a constant, so the runtime has no special cases.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import twinshade as ts
from twinshade.core import context, trees
from twinshade.core.arrays import Array, as_array, as_exact
from twinshade.core.graph import Node
from twinshade.core.ops import apply
from twinshade.core.tree_paths import named_leaves
from twinshade.runtime.choice import choose
from twinshade.shared.dtypes import FLOAT16, FLOAT32, DType, HostArray
from twinshade.shared.errors import ArgumentError
from twinshade.shared.formulas import Formula
from twinshade.shared.ops import views
from twinshade.shared.sizes import Guard, Scope, Size, is_size
from twinshade.transforms.arguments import Arguments, Marked, Options
from twinshade.transforms.constants import compute_constants
from twinshade.transforms.replay import Replay
from twinshade.transforms.tracing import Trace, first_that_works

from .signature import Signature, Tensor

_NUMBERS = (Array, np.ndarray, np.generic, float, int, complex, Size)

Lengths = Mapping[str, int]
Ranges = Mapping[str, tuple[int, int]]


class Domain(NamedTuple):
    """The lengths within `ranges` at which the `guards` hold. Formulas number the lengths as `names` does."""

    ranges: Ranges
    names: Sequence[str] = ()
    guards: Sequence[Guard] = ()

    @staticmethod
    def only(lengths: Lengths) -> "Domain":
        return Domain({name: (n, n) for name, n in lengths.items()})


class Returned(NamedTuple):
    name: str
    dtype: DType
    shape: tuple[int | Formula, ...]


class Capture:
    """One trace, at the lengths `at`, for as much of `ranges` as it can serve.

    Its `domain` is that much. If the function raises, it is where it would raise the same.
    """

    def __init__(self, signature: Signature, ranges: Ranges, at: Lengths) -> None:
        self._signature, self._ranges, self._at = signature, ranges, at
        self._cpu = choose("cpu", None, "export")
        self._failures: list[tuple[str, Domain]] = []
        self._scope: Scope | None = None  # of the latest attempt
        self.domain = Domain.only(at)

    def run(self, floats: DType | None) -> None:
        options = Options(self._traced, donate=list(self._signature.feeds))
        options.ranges = dict(self._ranges.items())
        call = Arguments(list(map(self._stand_in, self._signature.leaves)), {}, options, floats)
        with ts.use_backend(self._cpu):
            try:
                call, self.trace = first_that_works(self._attempt, call)
            except Exception as error:
                self.domain = next((domain for text, domain in self._failures if text == repr(error)), self.domain)
                raise
        self.floats, self._values = call.floats, call.values
        self.domain = self._domain(call, self.trace.guards)
        formulas = self._scope.pinned if self._scope else {}
        self.pinned = {self.domain.names[number] for formula in formulas for number in formula.lengths}

    def _attempt(self, call: Arguments) -> Trace:
        self._scope = None
        try:
            return Trace(self._traced, call)
        except Exception as error:
            self._failures.append((repr(error), self._domain(call, list(self._scope.guards) if self._scope else [])))
            raise

    def _domain(self, call: Arguments, guards: Sequence[Guard]) -> Domain:
        names = [str(name) for name, _ in call.lengths]
        return Domain.only(self._at) if call.exact else Domain(self._ranges, names, guards)

    def _stand_in(self, leaf: Any) -> Any:
        if type(leaf) is not Tensor or not leaf.lengths:
            return _argument(leaf.example) if type(leaf) is Tensor else leaf
        if leaf.is_length:
            return Marked(self._at[str(leaf.lengths[0])], leaf.lengths)
        names = (*leaf.lengths, None)[: leaf.example.ndim]  # the parts of a complex number are one more axis
        shape = [n if name is None else self._at[name] for name, n in zip(names, leaf.example.shape, strict=True)]
        return Marked(_argument(np.zeros(shape, leaf.example.dtype)), names)

    def _traced(self, *given: Any) -> list[Array]:
        """The outputs, and then the new state."""
        signature, self._scope = self._signature, context.current().sizes
        pairs = zip(given, signature.leaves, strict=True)
        leaves = [_from_crossing(x, leaf) if type(leaf) is Tensor and not leaf.is_length else x for x, leaf in pairs]
        before = {n: (leaves[n]._planes, given[n].copy()) for n in signature.feeds}  # the function may assign to them
        result = signature.fn(*trees.unflatten(signature.structure, leaves))
        found = [(name or "output", leaf) for name, leaf in named_leaves(result) if leaf is not None]
        if not found or not all(isinstance(leaf, _NUMBERS) for _, leaf in found):
            raise ArgumentError(
                "export: the function must return arrays or numbers, alone or in lists, tuples or dicts"
            )
        arrays = [as_array(leaf, "export") for _, leaf in found]
        described = [
            Returned(name, x.dtype, tuple(n.formula if is_size(n) else n for n in x.shape))  # type: ignore[attr-defined]
            for (name, _), x in zip(found, arrays, strict=True)
        ]
        fed = [_place(name, [x.name for x in described]) for name in signature.feeds.values()]
        self.outputs = [x for n, x in enumerate(described) if n not in fed]
        self.state = [described[n] for n in fed]
        results = [_computed(_to_crossing(x)) for n, x in enumerate(arrays) if n not in fed]
        taken: set[Node] = set()
        for n, (planes, stored) in zip(fed, before.values(), strict=True):
            x = arrays[n] if arrays[n].dtype == FLOAT16 else _to_crossing(arrays[n])
            # Each part of the state needs a buffer to itself, unless it keeps the one that it has.
            x = stored if arrays[n]._planes == planes else _computed(ts.atleast_1d(x), again=x._node in taken)
            taken.add(x._node)
            results.append(x)
        return results

    def finish(self) -> None:
        """Compute the constants on the cpu backend, and make the graph."""
        with ts.use_backend(self._cpu):
            self._constants = compute_constants(self.trace.constants, self._cpu.runtime())  # held, for other traces
        graph, self.arrays, self.scalars = self.trace.graph()
        # State comes back as an input, so it must be flat, as must what a loop's body leaves.
        self.graph = graph._replace(is_body=bool(self.state))
        feeds, inputs = list(self._signature.feeds), self._signature.inputs(self.floats)
        sources = {place: {"input": n} for n, (place, x) in enumerate(inputs.items()) if not x.is_length}
        sources |= {place: {"state": n} for n, place in enumerate(feeds)}
        tensors = inputs | {place: self._signature.leaves[place] for place in feeds}
        self._examples = [tensors[place].example for place in sorted(sources)]
        self.sources = dict(zip(self.trace.placeholders, (sources[place] for place in sorted(sources)), strict=True))
        self._replay = Replay(self.trace, self._cpu.runtime(), ()) if self._is_example() else None

    def _is_example(self) -> bool:
        return all(self._at[name] == span.example for name, span in self._signature.lengths.items())

    def example(self) -> list[HostArray]:
        """The outputs and the new state, as the cpu backend computes them from the example."""
        assert self._replay is not None
        values = map(np.asarray, self._replay(self._examples, self._cpu, self._values))
        return [x.astype(FLOAT32) if x.dtype == FLOAT16 else x for x in values]

    def results(self) -> list[int | None]:
        """For each output and part of the state, its number among a plan's results; None if empty or unchanged."""
        numbers = {node: number for number, node in enumerate(self.trace.outputs)}
        return [numbers.get(planes[0]) for planes in self.trace.returned if isinstance(planes, tuple)]


def _argument(example: HostArray) -> Any:
    """`jit` would narrow data from the host."""
    return as_exact(example) if example.itemsize == 8 else example


def _place(name: str, outputs: Sequence[str]) -> int:
    """Of the output with this name. The whole result is "output", and a lone one is also 0."""
    for same in (name, name.removeprefix("output."), "output" if name == "0" else name):
        if same in outputs:
            return outputs.index(same)
    raise ArgumentError(f"export: state asks for the output {name!r}, but there are only {list(outputs)}")


def _from_crossing(x: Array, tensor: Tensor) -> Array:
    if tensor.dtype.kind == "c":
        return ts.complex(x[..., 0], x[..., 1])
    x = ts.reshape(x, ()) if x.ndim > len(tensor.shape) else x
    return x if x.dtype == tensor.dtype else ts.astype(x, tensor.dtype)


def _to_crossing(x: Array) -> Array:
    if x.dtype.kind == "c":
        return ts.stack([ts.real(x), ts.imag(x)], axis=-1)
    return ts.astype(x, FLOAT32) if x.dtype == FLOAT16 else x


def _computed(x: Array, again: bool = False) -> Array:
    if not x._node.size:
        return ts.zeros(0, dtype=x.dtype)
    return x if x._node.abstract and x._node.source and not again else apply(views.reshape, x, x.shape)
