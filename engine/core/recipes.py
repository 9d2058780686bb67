"""Remembering which ops a function applies, so that its checks and its planning are not repeated.

Following a *recipe* adds the same nodes to the lazy graph as the function would. Unlike `jit`, it computes nothing
and ends no plan. `remembered` traces one when a function meets the same shapes and dtypes a second time.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from twinshade.core import context
from twinshade.core.graph import Node, op_node, placeholder, twin, walk
from twinshade.core.handles import Array
from twinshade.core.ops import MAX_DEPTH, MAX_HELD, bound_chain
from twinshade.runtime.choice import current_choice
from twinshade.shared.definitions.op import Definition, Spec
from twinshade.shared.errors import TwinshadeError

Planes = tuple[Node, Node | None]  # of a complex array, or else with None
Specs = Sequence[Spec | None]  # of arrays. A None follows that of a complex one


class Recipe(NamedTuple):
    """It adds to a list that starts with the arguments' nodes: first its scalars, and then a node for each step."""

    scalars: list[Node]  # never part of a graph, which gets their twins
    steps: list[tuple[Definition, Callable[[list[Node]], Any]]]  # with what picks its inputs from the list
    last_readers: list[int]  # for each place in the list, that of the last step that reads it
    real: int
    imag: int | None

    def ending_with(self, scalars: list[Node]) -> "Recipe":
        """With these for its last arguments."""
        return Recipe(scalars + self.scalars, *self[1:])


def follow(recipe: Recipe, nodes: list[Node]) -> Planes:
    """Only outside every transform."""
    scalars, steps, last_readers, real, imag = recipe
    for x in scalars:
        nodes.append(twin(x))
    choice = current_choice()
    for definition, pick in steps:
        nodes.append(node := op_node(definition, inputs := tuple(pick(nodes)), choice))
        if node.depth > MAX_DEPTH or node.held > MAX_HELD:
            _bound_chain(nodes, inputs, last_readers)
    return nodes[real], None if imag is None else nodes[imag]


def _bound_chain(nodes: list[Node], inputs: Sequence[Node], last_readers: list[int]) -> None:
    """Handles, as the function's variables would be, have the run keep what later steps read."""
    live = [Array(x) for x, last in zip(nodes, last_readers, strict=False) if last >= len(nodes)]
    bound_chain(nodes[-1], inputs)
    del live


class _Entry:
    __slots__ = ("calls", "recipe")

    def __init__(self) -> None:
        self.calls = 0
        self.recipe: Recipe | None = None


@lru_cache(maxsize=8192)
def _entry(*signature: Hashable) -> _Entry:
    return _Entry()


def remembered(function: Callable[..., Array], options: Hashable, *arrays: Array) -> Array:
    """`function(options, *arrays)`, as a new handle. Its ops depend only on the options, shapes and dtypes."""
    if context.current() is not context.PLAIN:
        return function(options, *arrays).copy()
    nodes: list[Node] = []
    specs: list[Spec | None] = []
    for x in arrays:
        if x._notes is not None:
            x._notes.unread = None
        nodes.append(x._node)
        specs.append(x._node.spec)
        if x._imag is not None:
            nodes.append(x._imag)
            specs.append(None)
    entry = _entry(function, options, *specs)
    if entry.recipe is None:
        if entry.calls == 1:
            entry.recipe = traced(function, options, specs)
        entry.calls += 1
        if entry.recipe is None:
            return function(options, *arrays).copy()
    return Array(*follow(entry.recipe, nodes))


def traced(function: Callable[..., Array], options: Any, specs: Specs) -> Recipe | None:
    """None if it needs the values, or makes other data than scalars."""
    given: list[Array] = []
    for spec in specs:
        if spec is None:
            given[-1]._imag = placeholder(given[-1]._node.spec)
        else:
            given.append(Array(placeholder(spec)))
    nodes = [node for x in given for node in x._planes]
    try:
        results = function(options, *given)._planes
    except TwinshadeError:  # the call itself raises it again, unless it was for want of values
        return None
    sources = walk(results)
    scalars = [node for node, source in sources.items() if source is None and node not in nodes]
    if not all(node.word is not None or node.words for node in scalars):
        return None
    steps = {node: source for node in sorted(sources, key=attrgetter("serial")) if (source := sources[node])}
    numbers = {node: number for number, node in enumerate([*nodes, *scalars, *steps])}
    picks = [(definition, _picker([numbers[x] for x in inputs])) for definition, inputs in steps.values()]
    readers = {x: numbers[node] for node, source in steps.items() for x in source[1]}
    lasts = [len(numbers) if node in results else readers.get(node, 0) for node in numbers]
    return Recipe(scalars, picks, lasts, numbers[results[0]], numbers[results[1]] if results[1:] else None)


def _picker(numbers: list[int]) -> Callable[[list[Node]], Any]:
    if len(numbers) > 1:
        return itemgetter(*numbers)
    return itemgetter(slice(numbers[0], numbers[0] + 1) if numbers else slice(0))
