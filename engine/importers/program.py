"""A model, whatever its format: named values, and steps that compute some from others."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from twinshade.importers.lengths import declared
from twinshade.importers.parameters import Replaceable
from twinshade.importers.runner import Route, Step
from twinshade.importers.values import Value, Weight
from twinshade.shared.dtypes import DType, HostArray
from twinshade.shared.errors import ModelError


class TensorInfo(NamedTuple):
    """A model's input or output. A size that may vary is a name or None; what the file does not say is None."""

    name: str
    shape: tuple[int | str | None, ...] | None = None
    dtype: DType | None = None

    @property
    def shape_text(self) -> str:
        return "any shape" if self.shape is None else f"[{', '.join('?' if n is None else str(n) for n in self.shape)}]"

    def __str__(self) -> str:
        return f"{self.name}: {'' if self.dtype is None else f'{self.dtype} '}{self.shape_text}"


class Program:
    """A graph. Its steps may come in any order.

    An input that is also among the weights has that as its default. `dtypes` are those declared for values
    or for their items, and `aliases` are further names by which users may ask for values. `replaceable` gives the
    weights that users may replace, by the source's names for them, and `updates` the values that a run would
    leave in some of those, by the same names.

    The body of a branch, loop or function is a program too. The names that it uses without defining them are
    its `captures`: the step that holds it lists them among its own inputs, and passes their values on.
    """

    def __init__(
        self,
        format: str,
        inputs: Sequence[TensorInfo],
        outputs: Sequence[TensorInfo],
        weights: Mapping[str, HostArray],
        steps: Sequence[Step],
        dtypes: Mapping[str, DType] | None = None,
        aliases: Mapping[str, str] | None = None,
        replaceable: Mapping[str, Replaceable] | None = None,
        updates: Mapping[str, str] | None = None,
    ) -> None:
        self.replaceable, self.updates = dict(replaceable or {}), dict(updates or {})
        self.format, self.inputs, self.outputs = format, tuple(inputs), tuple(outputs)
        self.weights, self.steps = dict(weights), tuple(steps)
        self.dtypes, self.aliases = dict(dtypes or {}), dict(aliases or {})
        self._shared = [Weight.of(host) for host in self.weights.values()]
        given = {info.name for info in inputs} | self.weights.keys()
        self.makers: dict[str, Step] = {}
        for step in steps:
            for name in filter(None, step.outputs):
                if name in self.makers or name in given:
                    raise ModelError(f"the value {name!r} is defined twice, the second time by node {step.name!r}")
                self.makers[name] = step
        self.order(self.makers, given)
        used = [*(name for step in steps for name in step.inputs), *(info.name for info in outputs)]
        self.captures = tuple(dict.fromkeys(n for n in used if n and n not in given and n not in self.makers))

    def __call__(self, *values: Value) -> list[Value]:
        """The outputs, from the values of the inputs followed by those of the captures."""
        names = self._route.given
        if len(values) != len(names):
            captured = len(self.captures)
            raise ModelError(f"a subgraph takes {len(names) - captured} inputs, but is given {len(values) - captured}")
        return self._route(values)

    @cached_property
    def _route(self) -> Route:
        given = [*(info.name for info in self.inputs), *self.captures]
        return self.route(given, [info.name for info in self.outputs], None)

    def resolve(self, key: object) -> str | None:
        """The value that a user means by the name of a value or node, with or without TensorFlow's `:0`."""
        for name in (key, key.removesuffix(":0")) if isinstance(key, str) else ():
            if name in self.makers or name in self.weights or any(info.name == name for info in self.inputs):
                return name
            if name in self._other_names:
                return self._other_names[name]
        return None

    @cached_property
    def _other_names(self) -> dict[str, str]:
        return {step.name: step.outputs[0] for step in self.steps if step.outputs and step.outputs[0]} | self.aliases

    def route(
        self, given: Sequence[str], wanted: Sequence[str], precision: str | None = "float32", is_dynamic: bool = True
    ) -> Route:
        """What computes the `wanted` values from the `given` ones, and nothing more."""
        axes = {info.name: declared(info.shape) if is_dynamic else () for info in self.inputs}
        return Route(self.order(wanted, set(given)), self.weights, given, wanted, axes, precision)

    def order(self, wanted: Iterable[str], given: Collection[str]) -> list[Step]:
        """The steps that `wanted` needs, each as late as it can be, so that few values are alive at once."""
        steps: list[Step] = []
        finished: dict[int, bool] = {}
        stack: list[tuple[Step | None, Iterator[str]]] = [(None, iter(wanted))]
        while stack:
            step, names = stack[-1]
            name = next(names, None)
            if name is None:
                stack.pop()
                if step is not None:
                    finished[id(step)] = True
                    steps.append(step)
            elif name not in given and (maker := self.makers.get(name)) is not None:
                if id(maker) not in finished:
                    finished[id(maker)] = False
                    stack.append((maker, iter(maker.inputs)))
                elif not finished[id(maker)]:
                    raise _cycle([step for step, _ in stack if step is not None], maker)
        return steps


def _cycle(path: list[Step], first: Step) -> ModelError:
    start = next(number for number, step in enumerate(path) if step is first)
    names = [repr(step.name) for step in reversed(path[start:])]
    shown = [*names[:8], "..."] if len(names) > 8 else names
    return ModelError(f"the graph has a cycle: {' -> '.join([*shown, names[0]])}")
