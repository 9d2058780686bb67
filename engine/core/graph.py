"""The lazy graph. A node's value never changes; once stored on a device, it lets go of its inputs."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import prod

import numpy as np

from twinshade.runtime.choice import Choice
from twinshade.runtime.runtime import Buffer, Runtime
from twinshade.shared import dtypes
from twinshade.shared.contract import uniforms
from twinshade.shared.definitions.op import Definition, Spec, define
from twinshade.shared.dtypes import HostArray
from twinshade.shared.errors import DonatedError
from twinshade.shared.ops.elementwise import from_words
from twinshade.shared.sizes import capacities

Source = tuple[Definition, tuple["Node", ...]]
Sources = Mapping["Node", Source | None]
_serials = itertools.count()


class Node:
    """Pending while it has a `source`; else data, on the `host` or in `buffers`; else a placeholder."""

    __slots__ = (
        *("__weakref__", "abstract", "buffers", "choice", "costly", "depth", "handles", "held", "host", "largest"),
        *("gone", "seen", "serial", "siblings", "source", "spec", "users", "weak", "word", "words"),
    )

    def __init__(self, spec: Spec, choice: Choice | None = None) -> None:
        self.spec = spec
        self.choice = choice  # where it is computed
        self.source: Source | None = None
        self.host: HostArray | None = None
        self.word: int | None = None  # the bits of a scalar that travels as a uniform
        self.words: tuple[int, ...] = ()  # those of a wide scalar that the host knows, the low word first
        self.buffers: dict[Runtime, Buffer] = {}
        self.serial = next(_serials)
        self.abstract = False  # whether it depends on an argument of a function being traced
        self.weak = False  # whether it stands for a Python number, which takes the other operand's dtype
        self.gone = ""  # if its memory was given away, to what
        self.siblings: Sequence[weakref.ref[Node]] = ()  # the results of the same loop
        # These guide what is worth storing, and never change a result.
        self.depth = self.handles = self.users = 0
        self.held = self.largest = 0  # elements of data that it alone keeps alive, and of the largest such array
        self.costly = self.seen = False

    @property
    def size(self) -> int:
        """Its elements, or the most that it may have."""
        return prod(capacities(self.spec.shape) if self.abstract else self.spec.shape)

    @property
    def room(self) -> Spec:
        """Its spec, with capacities for the sizes that vary."""
        return Spec(capacities(self.spec.shape), self.spec.dtype) if self.abstract else self.spec

    def check_kept(self) -> None:
        if self.gone:
            raise DonatedError(
                f"an array of shape {self.spec.shape} was donated to {self.gone}, which has reused its memory. Use "
                "what the function returned, or give it x.copy()"
            )

    def settle(self, runtime: Runtime, buffer: Buffer) -> None:
        self.buffers.setdefault(runtime, buffer)  # another thread may already be using the first, and its layout
        self.source, self.depth, self.costly = None, 0, False
        self.held = self.largest = buffer.layout.size


def data_node(host: HostArray) -> Node:
    """`host` is C-contiguous, of a supported real dtype, and never changes."""
    node = Node(Spec(host.shape, dtypes.exact(host.dtype)))
    node.host = host
    node.held = node.largest = host.size
    if not host.shape and host.itemsize < 8:
        node.word = uniforms.word(host, dtypes.register(node.spec.dtype))
    elif not host.shape:
        node.words = tuple(host.reshape(1).view(dtypes.UINT32).tolist())
    return node


def twin(scalar: Node) -> Node:
    """Another node for a scalar that the host knows, so that equal scalars do not change a plan's shape."""
    node = Node(scalar.spec)
    node.host, node.word, node.words = scalar.host, scalar.word, scalar.words
    return node


def joined(scalar: Node) -> Source:
    """A wide scalar as an op on two uniforms."""
    low, high = (data_node(np.asarray(word, dtypes.UINT32)) for word in scalar.words)
    return define(from_words, low.spec, high.spec, scalar.spec.dtype), (low, high)


def placeholder(spec: Spec, is_uniform: bool = False) -> Node:
    """What stands for an array while a function is traced. An empty one needs no stand-in."""
    node = Node(spec)
    node.abstract, node.word = 0 not in spec.shape, 0 if is_uniform else None
    node.host = None if node.abstract else np.empty(*spec)
    return node


def op_node(definition: Definition, inputs: tuple[Node, ...], choice: Choice, spec: Spec | None = None) -> Node:
    """`spec` is given wherever sizes may vary."""
    node = Node(spec or definition.spec, choice)
    node.abstract = spec is not None and definition.varies
    node.source = definition, inputs
    node.costly = definition.is_costly
    for x in inputs:
        if not x.users:
            node.held += x.held
            if x.largest > node.largest:
                node.largest = x.largest
        x.users += 1
        if x.depth >= node.depth:
            node.depth = x.depth + 1
        if x.costly:
            node.costly = True
        if x.abstract:
            x.check_kept()
            node.abstract = True
    return node


def walk(roots: Iterable[Node], stop: Callable[[Node], bool] | None = None) -> dict[Node, Source | None]:
    """The nodes under `roots`, inputs first, each with its source as it was when we passed.

    Nodes for which `stop` holds are given as leaves.
    """
    done: dict[Node, Source | None] = {}
    stack: list[tuple[Node, Source | None]] = [(root, None) for root in reversed(list(roots))]
    while stack:
        node, opened = stack.pop()
        if node in done:
            continue
        source = node.source
        if opened is not None or source is None or (stop is not None and stop(node)):
            done[node] = opened
        else:
            stack.append((node, source))
            stack.extend([(x, None) for x in reversed(source[1]) if x not in done])
    return done
