"""Running a function on placeholders, to learn its graph."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from twinshade.compiler import Graph
from twinshade.core import context, trees
from twinshade.core.arrays import Array
from twinshade.core.evaluation import flatten, layout_on
from twinshade.core.graph import Node, walk
from twinshade.core.host import to_host
from twinshade.runtime.runtime import Runtime
from twinshade.shared import dtypes
from twinshade.shared.contract.layout import Layout
from twinshade.shared.definitions.op import Spec
from twinshade.shared.dtypes import FLOAT32, HostArray
from twinshade.shared.errors import ArgumentError
from twinshade.transforms.constants import find_constants


class Call:
    """A call's arguments, divided into the `planes` that are traced and a hashable `signature`.

    A plane is a node, or host data that need not outlive the call. A complex array has two.
    """

    def __init__(self, args: Sequence[Any], kwargs: dict[str, Any], static_floats: bool) -> None:
        self.leaves, self.structure = trees.flatten((args, kwargs))
        self.planes: list[Node | HostArray] = []
        self.kinds = [self._take(leaf, static_floats) for leaf in self.leaves]
        self.signature = self.structure, tuple(self.kinds)

    def _take(self, leaf: Any, static_floats: bool) -> tuple[Any, ...]:
        if type(leaf) is Array:
            nodes = leaf._planes
            self.planes += nodes
            return "array", nodes[0].spec, tuple([node.word is not None for node in nodes])
        is_float = type(leaf) is float and not static_floats
        if is_float or isinstance(leaf, np.ndarray | np.generic):
            host = to_host(leaf, op="jit", copy=False)
            planes = [host.real.copy(), host.imag.copy()] if host.dtype.kind == "c" else [host]
            self.planes += planes
            spec = Spec(host.shape, dtypes.canonical(planes[0].dtype))
            return "float" if is_float else "array", spec, (not host.shape,) * len(planes)
        try:
            hash(leaf)
        except TypeError:
            raise ArgumentError(
                f"jit: an argument of type {type(leaf).__name__} is neither an array nor hashable; pass arrays, "
                "numbers, strings, or lists, tuples and dicts of them"
            ) from None
        return "static", type(leaf), leaf.hex() if type(leaf) is float else leaf

    @property
    def has_floats(self) -> bool:
        return any(kind[0] == "float" for kind in self.kinds)


class Trace:
    """A function's graph for one signature.

    `placeholders` match the call's planes. `constants` are the pending nodes that do not depend on
    them and are worth computing once; a plan reads them like any other array.
    """

    def __init__(self, fn: Callable[..., Any], call: Call) -> None:
        self.placeholders: list[Node] = []
        args, kwargs = trees.unflatten(call.structure, map(self._stand_in, call.leaves, call.kinds))
        with context.changed(tracing=True, tapes=()):
            returned, self.structure = trees.flatten(fn(*args, **kwargs))
        self.returned = [leaf._planes if type(leaf) is Array else _Static(leaf) for leaf in returned]
        nodes = [node for planes in self.returned if isinstance(planes, tuple) for node in planes]
        self.constants = find_constants(nodes)
        constant = set(self.constants)
        self.outputs = list(dict.fromkeys(x for x in nodes if x.source is not None and x not in constant))

    def _stand_in(self, leaf: Any, kind: Any) -> Any:
        if kind[0] == "static":
            return leaf
        role, spec, uniforms = kind
        nodes = [Node(spec) for _ in uniforms]
        for node, is_uniform in zip(nodes, uniforms, strict=True):
            node.abstract, node.weak = 0 not in spec.shape, role == "float" and spec.dtype is FLOAT32
            node.word = 0 if is_uniform else None
            node.host = None if node.abstract else np.empty(*spec)
        self.placeholders += nodes
        return Array(*nodes)

    def graph(
        self, runtime: Runtime | None = None, layouts: Sequence[Layout | None] = ()
    ) -> tuple[Graph, list[Node], list[Node]]:
        """The graph of a run, with the arrays and scalars that it takes. `layouts` are the placeholders'."""
        given = dict(zip(self.placeholders, layouts, strict=False))
        sources = walk(self.outputs, set(self.constants).__contains__)
        return flatten(sources, lambda node: given.get(node) or layout_on(runtime, node), self.outputs)

    def result(self, values: dict[Node, Node]) -> Any:
        """What the function returns, where its outputs and placeholders have these values."""
        leaves = (
            planes.value if isinstance(planes, _Static) else Array(*(values.get(node, node) for node in planes))
            for planes in self.returned
        )
        return trees.unflatten(self.structure, leaves)


class _Static:
    """Something returned that is not an array, and so is the same at every call."""

    def __init__(self, value: Any) -> None:
        self.value = value
