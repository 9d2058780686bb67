"""A Keras layer as its file gives it: a class, a config, and the weights that belong to it.

Each tool names weights in its own way, so they are found by the parts of their paths:

    dense/kernel                              Keras 2 and TF.js
    sequential/lstm/lstm_cell/kernel          Keras 3, from an .h5 file
    layers/lstm/cell/vars/0                   Keras 3, from a .keras file, by class and position
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import twinshade as ts
from twinshade.importers.values import Value, on_device
from twinshade.shared.dtypes import HostArray
from twinshade.shared.errors import ModelError, UnsupportedModelError

Path = tuple[str, ...]
Run = Callable[..., Any]

MODELS = ("Functional", "Model", "Sequential")
_CONTAINERS = ("cells", "layers", "_layer_checkpoint_dependencies")
given_weights: ContextVar[Mapping[int, Value]] = ContextVar("weights")  # the running layer's, by the stored ones' ids
_ACTIVATIONS: dict[str, Run] = {
    "celu": lambda x: ts.nn.celu(x),
    "elu": lambda x: ts.nn.elu(x),
    "exponential": lambda x: ts.exp(x),
    "gelu": lambda x: ts.nn.gelu(x),
    "gelu_new": lambda x: ts.nn.gelu(x, approximate=True),
    "hard_sigmoid": lambda x: ts.nn.hard_sigmoid(x),
    "hard_silu": lambda x: ts.nn.hard_swish(x),
    "hard_swish": lambda x: ts.nn.hard_swish(x),
    "hard_tanh": lambda x: ts.clip(x, -1, 1),
    "leaky_relu": lambda x: ts.nn.leaky_relu(x, 0.2),
    "linear": lambda x: x,
    "log_sigmoid": lambda x: ts.nn.log_sigmoid(x),
    "log_softmax": lambda x: ts.nn.log_softmax(x),
    "mish": lambda x: ts.nn.mish(x),
    "relu": lambda x: ts.nn.relu(x),
    "relu6": lambda x: ts.nn.relu6(x),
    "selu": lambda x: ts.nn.selu(x),
    "sigmoid": lambda x: ts.nn.sigmoid(x),
    "silu": lambda x: ts.nn.silu(x),
    "softmax": lambda x: ts.nn.softmax(x),
    "softplus": lambda x: ts.nn.softplus(x),
    "softsign": lambda x: ts.nn.softsign(x),
    "swish": lambda x: ts.nn.silu(x),
    "tanh": lambda x: ts.tanh(x),
}


def snake_case(name: str) -> str:
    """As Keras does it: Conv2DTranspose is conv2d_transpose, and ReLU is re_lu."""
    return re.sub(r"([a-z])([A-Z])", r"\1_\2", re.sub(r"(.)([A-Z][a-z]+)", r"\1_\2", name)).lower()


def current(weight: HostArray) -> ts.Array:
    """A stored weight, or what the run under way has in its place."""
    return on_device(given_weights.get().get(id(weight), weight))


@dataclass(frozen=True)
class Layer:
    """`stored` has its weights by the rest of their paths. Where Keras 3 and TF.js differ, `is_keras3` decides."""

    kind: str
    config: Mapping[str, Any]
    stored: Mapping[Path, HostArray]
    is_keras3: bool

    def __getitem__(self, key: str) -> Any:
        if self.config.get(key) is None:
            raise ModelError(f"its config lacks {key!r}")
        return self.config[key]

    def get(self, key: str, default: Any = None) -> Any:
        return default if self.config.get(key) is None else self.config[key]

    @property
    def channels_first(self) -> bool:
        return bool(self.get("data_format") == "channels_first")

    def activation(self, key: str = "activation", default: str = "linear") -> Run:
        given = self.get(key, default)
        if isinstance(given, dict):  # a function, or a layer
            given = given["config"] if isinstance(given.get("config"), str) else given["class_name"]
        name = given.lower() if given.lower() in _ACTIVATIONS else snake_case(given)
        if name not in _ACTIVATIONS:
            raise UnsupportedModelError(f"the activation {given}")
        if name == "hard_sigmoid" and not self.is_keras3:
            return lambda x: ts.nn.hard_sigmoid(x, 0.2)
        return _ACTIVATIONS[name]

    def weights(self, **wanted: bool) -> Callable[[], list[Any]]:
        """A function that gives the weights of these names, which are in Keras's order; None for those not wanted."""
        found = {path[-1]: weight for path, weight in self.stored.items()}
        chosen: dict[str, HostArray] = {}
        for position, name in enumerate(name for name, is_wanted in wanted.items() if is_wanted):
            key = next((key for key in (name, str(position), name.removeprefix("depthwise_")) if key in found), None)
            if key is None:
                raise ModelError(f"its weight {name!r} is not in the weights manifest")
            chosen[name] = found[key]
        return lambda: [current(chosen[name]) if name in chosen else None for name in wanted]

    def wrapping(self, entry: Mapping[str, Any], folder: str = "") -> "Layer":
        """A layer inside this one. Its weights are those under a part of the path that matches `folder`."""
        stored = {p: x for p, x in self.stored.items() if not folder or any(re.match(folder, part) for part in p[:-1])}
        return replace(self, kind=entry["class_name"], config=entry["config"], stored=stored)

    def part(self, folder: str) -> "Layer":
        return self.wrapping({"class_name": self.kind, "config": self.config}, folder)

    def members(self, entries: Sequence[Mapping[str, Any]]) -> list["Layer"]:
        """The layers of a model, or the cells of a stack."""
        counts: Counter[str] = Counter()
        keys = []
        for kind in (snake_case(entry["class_name"]) for entry in entries):
            keys.append(f"{kind}_{counts[kind]}" if counts[kind] else kind)
            counts[kind] += 1
        folders = self._folders()
        by_class = {_member(path) for path in self.stored if "vars" in path} - {""}
        if not by_class or not by_class <= set(keys):
            keys = [entry["config"].get("name") or entry.get("name", "") for entry in entries]
        members = []
        for key, entry in zip(keys, entries, strict=True):
            # The layers of an inner model often have their weights under their own names alone.
            stored = folders.get(key, self.stored if holds_model(entry) else {})
            members.append(replace(self, kind=entry["class_name"], config=entry["config"], stored=stored))
        return members

    def _folders(self) -> dict[str, dict[Path, HostArray]]:
        """For each run of parts in the paths, the weights under the place nearest the root where it occurs."""
        places: dict[str, dict[Path, dict[Path, HostArray]]] = {}
        for path, weight in self.stored.items():
            for start in range(len(path) - 1):
                for end in range(start + 1, min(start + 8, len(path))):
                    folder = places.setdefault("/".join(path[start:end]), {})
                    folder.setdefault(path[:start], {})[path[end:]] = weight
        return {name: found[min(found, key=len)] for name, found in places.items()}


# A builder gives the function that applies a layer. One that takes `**keywords` gets the call's keyword arguments,
# each as a list of arrays, and its `mask`.
Builder = Callable[[Layer], Run]


def _member(path: Path) -> str:
    return next((part for container, part in pairwise(path) if container in _CONTAINERS), "")


def is_model(entry: Mapping[str, Any]) -> bool:
    return entry["class_name"] in MODELS


def holds_model(entry: Mapping[str, Any]) -> bool:
    return is_model(entry) or (entry["class_name"] == "TimeDistributed" and holds_model(entry["config"]["layer"]))
