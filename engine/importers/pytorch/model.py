"""A model from PyTorch, which takes and returns nests as its module did."""

import importlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from twinshade.core import context, trees
from twinshade.core.host import is_array
from twinshade.importers.files import optional_import
from twinshade.importers.model import Model, precision_named
from twinshade.importers.parameters import Replaceable
from twinshade.importers.program import TensorInfo
from twinshade.importers.pytorch.listing import Listing
from twinshade.importers.values import Value
from twinshade.shared.errors import ArgumentError, InputError, ModelError, UnsupportedModelError
from twinshade.transforms.backward import GradientTape

VERSION = 1  # of what a pickle holds


@dataclass(frozen=True)
class Slot:
    """The place of an input or an output in a nest."""

    name: str


class Axis(NamedTuple):
    """An input's size is `scale * root + offset`, where `root` is common to all inputs and within its bounds."""

    input: str
    axis: int
    root: str
    scale: int
    offset: int
    least: int
    most: int | None


class Source(NamedTuple):
    """All that a model keeps of its module. `arguments` and `result` are nests of slots and constants."""

    title: str
    listing: Listing
    outputs: Sequence[TensorInfo]
    arguments: Mapping[str, Any]
    result: Any
    axes: Sequence[Axis]
    replaceable: Mapping[str, Replaceable]
    aliases: Mapping[str, str]
    updates: Mapping[str, str]
    lost: Sequence[str] = ()  # the ways in which its gradient may differ from the module's


class TorchModel(Model):
    def __init__(self, source: Source, precision: str, dynamic: bool, fallback: bool) -> None:
        from twinshade.importers.pytorch.steps import program_of  # here, so that importing twinshade loads no lowering

        self._source, self._name, self._fallback = source, source.title, fallback
        self.precision, self._is_dynamic = precision, dynamic
        if not source.outputs:
            raise ModelError(f"from_torch: {source.title} returns no tensor")
        self._adopt(
            program_of(source.listing, fallback, source.aliases, source.replaceable, source.updates, source.outputs)
        )

    def __reduce__(self) -> Any:
        return _unpickled, (VERSION, self._source, self.precision, self._is_dynamic, self._fallback)

    def _in_order(self, arrays: Sequence[Any], named: Mapping[str, Any]) -> Sequence[Any]:
        if not named and len(arrays) == len(self.inputs) and all(map(is_array, arrays)):
            return arrays
        wanted = self._source.arguments
        if len(arrays) > len(wanted):
            raise InputError(f"the model takes the arguments ({', '.join(wanted)}), but was given {len(arrays)}")
        given = dict(zip(wanted, arrays, strict=False))
        if twice := given.keys() & named.keys():
            raise InputError(f"input {min(twice)!r} is given both by position and by name")
        found = dict(_matched(wanted, given | dict(named), ""))
        if missing := [str(info) for info in self.inputs if info.name not in found]:
            raise InputError(f"inputs are missing: {'; '.join(missing)}")
        return [found[name] for name in self._input_names]

    def _outputs_of(self, *arguments: Any, **named: Any) -> list[Any]:
        if self._source.lost and any(isinstance(tape, GradientTape) for tape in context.current().tapes):
            warnings.warn(
                f"the gradient of {self._name} may differ from PyTorch's: {'; '.join(self._source.lost)}. "
                'torch.compile(module, backend="twinshade") has no such limit',
                stacklevel=3,
            )
        return super()._outputs_of(*arguments, **named)

    def _nested(self, results: Sequence[Any]) -> Any:
        by_name = dict(zip(self._output_names, results, strict=True))
        return trees.map_leaves(lambda x: by_name[x.name] if type(x) is Slot else x, self._source.result)

    def _check_sizes(self, given: Mapping[str, Value]) -> None:
        roots: dict[str, tuple[int, Axis]] = {}
        for own in self._source.axes:
            size = given[own.input].shape[own.axis]
            (root, rest), where = divmod(size - own.offset, own.scale), f"axis {own.axis} of input {own.input!r}"
            first, other = roots.setdefault(own.root, (root, own))
            if rest or root < own.least or (own.most is not None and root > own.most):
                ends = [n * own.scale + own.offset for n in (own.least, own.most) if n is not None]
                span = f"from {' to '.join(map(str, ends))}" + f" in steps of {own.scale}" * (own.scale > 1)
                raise InputError(f"{where} has size {size!r}, but the model was exported for sizes {span}")
            if root != first:
                raise InputError(
                    f"{where} has size {size!r}, but must have {first * own.scale + own.offset!r} "
                    f"to match axis {other.axis} of {other.input!r}"
                )


def _unpickled(version: int, *parts: Any) -> TorchModel:
    if version != VERSION:
        raise UnsupportedModelError(f"the pickle has version {version}, and this Twinshade reads {VERSION}; upgrade it")
    return TorchModel(*parts)


def _matched(wanted: Any, given: Any, path: str) -> Iterator[tuple[str, Any]]:
    """The inputs by name, from arguments that nest as the example's did."""
    if type(wanted) is Slot:
        if isinstance(given, Mapping):
            raise InputError(f"input {wanted.name!r} must be an array; pass a dict of inputs as model(**inputs)")
        yield wanted.name, given
    elif isinstance(wanted, dict):
        if not isinstance(given, Mapping):  # a dataclass, say
            given = {key: getattr(given, key) for key in wanted if hasattr(given, str(key))}
        for key, item in given.items():
            if key in wanted:
                yield from _matched(wanted[key], item, f"{path}{key}.")
            elif item is not None:
                raise InputError(
                    f"the model has no input '{path}{key}'; its example had {', '.join(map(repr, wanted))}"
                )
    elif isinstance(wanted, list | tuple):
        if not isinstance(given, list | tuple) or len(given) != len(wanted):
            raise InputError(f"input {path[:-1]!r} must be a list or tuple of {len(wanted)} items, as in the example")
        for number, pair in enumerate(zip(wanted, given, strict=True)):
            yield from _matched(*pair, f"{path}{number}.")
    elif np.ndim(given) or given != wanted:
        raise InputError(f"the argument {path[:-1]!r} was {wanted!r} in the example, and the model is fixed to that")


def from_torch(
    module: Any,
    example_inputs: Any = None,
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    precision: str = "float32",
    dynamic: bool = True,
    fallback: bool = False,
) -> Model:
    """A model from a PyTorch module, traced by `torch.export` on example inputs, or from an `ExportedProgram`.

    The example is a tensor, a tuple of arguments or a dict of them by name; `kwargs` adds more by name.
    `dynamic_shapes` is that of `torch.export.export`, and `precision` and `dynamic` are those of `ts.load`.
    With `fallback`, ops that we lack run in PyTorch, on the host. The weights are copied.

    >>> model = ts.from_torch(torch.nn.Linear(4, 2), torch.ones(1, 4))  # doctest: +SKIP
    >>> list(model.parameters), model(np.ones((1, 4))).shape  # doctest: +SKIP
    (['weight', 'bias'], (1, 2))
    """
    name = precision_named("from_torch", precision)
    optional_import("torch", "torch", "from_torch", "torch")
    exported = importlib.import_module("twinshade.importers.pytorch.exported")
    source = exported.source_of(module, example_inputs, kwargs, dynamic_shapes)
    return TorchModel(source, name, bool(dynamic), bool(fallback))


def refresh_torch(weights: Any) -> None:
    """Have `torch.compile`'s backend upload a module's weights again, or these tensors.

    It sees most changes by itself, but not a write through `.data` or through a NumPy view.

    >>> module.weight.data.mul_(2)  # doctest: +SKIP
    >>> ts.refresh_torch(module)  # doctest: +SKIP
    """
    torch = optional_import("torch", "torch", "refresh_torch", "torch")
    if isinstance(weights, torch.nn.Module):
        attributes = [x for part in weights.modules() for x in vars(part).values() if torch.is_tensor(x)]
        weights = [*weights.parameters(), *weights.buffers(), *attributes]
    tensors = trees.flatten(list(weights) if isinstance(weights, Iterator) else weights)[0]
    if odd := [x for x in tensors if not torch.is_tensor(x)]:
        raise ArgumentError(f"refresh_torch: give a module or tensors, not {type(odd[0]).__name__}")
    torch.autograd.graph.increment_version(tensors)
