"""Users' own implementations of node types, and the refusal of those that nobody implements."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar

from twinshade.importers.values import Value, on_device
from twinshade.shared.errors import ArgumentError, UnsupportedModelError

Function = TypeVar("Function", bound=Callable[..., Any])

_registered: dict[str, dict[str, Callable[..., Any]]] = {"onnx": {}, "tfjs": {}, "torch": {}}


def register_op(format: str, node_type: str) -> Callable[[Function], Function]:
    """Decorate a function that implements a type of node for models loaded from now on.

    `format` is "onnx", "tfjs" or "torch". `node_type` is an op's name, which for ONNX may follow its domain and a
    dot, or a Keras layer's class. The function gets the node's inputs as arrays (then a layer's weights) and its
    attributes as keywords, and returns an array or a tuple of them. It takes precedence over a built-in op.
    A PyTorch op is named as in "aten.igamma", and its function gets the arguments of its schema.

    >>> @ts.register_op("onnx", "com.example.Scale")
    ... def scale(x, factor=1.0):
    ...     return x * factor
    """
    if not isinstance(format, str) or format not in _registered:
        raise ArgumentError(f"register_op: the format must be 'onnx', 'tfjs' or 'torch', not {format!r}")
    if not isinstance(node_type, str):
        raise ArgumentError(f"register_op: the node type must be a string such as 'Gelu', not {node_type!r}")

    def decorate(function: Function) -> Function:
        if not callable(function):
            raise ArgumentError(f"register_op: {node_type} needs a function, not {type(function).__name__}")
        _registered[format][node_type] = function
        return function

    return decorate


def is_registered(format: str, node_type: str) -> bool:
    return node_type in _registered[format]


def registered(format: str, node_type: str) -> Callable[..., Any] | None:
    return _registered[format].get(node_type)


def registered_op(format: str, node_type: str, attributes: Mapping[str, Any]) -> Callable[..., Sequence[Value]]:
    """A step's `run` from the user's function for this type of node."""
    function = _registered[format][node_type]

    def run(*values: Value) -> Sequence[Value]:
        result = function(*(value if value is None else on_device(value) for value in values), **attributes)
        return result if isinstance(result, tuple | list) else [result]

    return run


def refuse_unsupported(missing: Collection[str], other_way: str = "") -> None:
    """Name at once all that a model needs and the importer lacks, if there is anything."""
    if missing:
        raise UnsupportedModelError(
            f"the model needs ops that are not supported: {', '.join(sorted(set(missing)))}. "
            f"You can supply your own with ts.register_op{other_way}"
        )
