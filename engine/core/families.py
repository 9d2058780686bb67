"""One plan for graphs that differ only in their sizes, as the steps of a loop over `x[i:]` or `x[mask]` do.

A graph is its *skeleton* and the integers in its ops' arguments. When a skeleton has come with several sets of
integers, its ops are traced again, with lengths in place of those that changed.
"""

from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

from twinshade.compiler import Graph, Leaf
from twinshade.runtime import settings
from twinshade.runtime.runtime import Runtime
from twinshade.shared.contract.layout import Layout
from twinshade.shared.definitions.op import Definition, Spec, define_in
from twinshade.shared.errors import LimitError
from twinshade.shared.formulas import Formula
from twinshade.shared.ops import views
from twinshade.shared.ops.packing import unpacks
from twinshade.shared.shapes import power_of_two
from twinshade.shared.sizes import Guard, Scope, capacity, formula_of, is_dense, is_size, varies

_SAMPLES = 4  # sets of integers, of which all but the last got exact plans
_MOST_TEMPLATES = 24
# Past this much work a plan is cheap beside its run, and exact sizes are quicker.
_MOST_WORK, _MOST_PRODUCTS = 2**25, 2**24
_FREE_ROOM = 2**16  # elements that an array may always take
_CHEAP_ROOM = 2**20  # and those that it may take if it fills a sixteenth of them


class Template(NamedTuple):
    """A graph with lengths. Each is one of a member's integers, within a range."""

    graph: Graph
    places: list[tuple[int, int, int]]  # for each length, its place among the integers and its range
    formulas: list[Formula]  # for each integer
    guards: list[Guard]
    leaves: dict[int, Leaf]  # those that stay as they are

    def lengths(self, graph: Graph, numbers: Sequence[int]) -> list[int] | None:
        """Those of a member, if it fits."""
        lengths = [numbers[place] for place, _, _ in self.places]
        fits = (
            all(lo <= numbers[place] <= hi for place, lo, hi in self.places)
            and all(formula.at(lengths) == n for formula, n in zip(self.formulas, numbers, strict=True))
            and all(guard.holds(lengths) for guard in self.guards)
            and all(graph.steps[number][0] == leaf for number, leaf in self.leaves.items())
            and _largest(self.graph) <= _room_for(_largest(graph))
        )
        return lengths if fits else None


class Family:
    def __init__(self) -> None:
        self.samples: deque[tuple[int, ...]] = deque(maxlen=_SAMPLES)
        self.templates: list[Template] = []
        self.attempts = 0


def choose(graph: Graph, runtime: Runtime) -> tuple[Graph, Sequence[int]]:
    """The graph to plan, whose first results are this one's outputs, and the lengths to run it with."""
    is_light = all(isinstance(step, Leaf) or _is_light(step) for step, _ in graph.steps)
    if graph.once or not is_light or runtime.cached(graph) is not None:
        return graph, ()
    parts = [_take_apart(step) for step, _ in graph.steps]
    skeleton = (
        tuple(part for part, _ in parts),
        tuple(inputs for _, inputs in graph.steps),
        graph.outputs,
        graph.donated,
    )
    numbers = tuple(n for _, own in parts for n in own)
    with runtime.lock:
        family = runtime.families[skeleton] = runtime.families.pop(skeleton, None) or Family()
        while len(runtime.families) > settings.current.plans:
            runtime.families.popitem(last=False)
        if numbers not in family.samples:
            family.samples.append(numbers)
        samples = [*(sample for sample in family.samples if sample != numbers), numbers]
    for template in reversed(family.templates):
        if (lengths := template.lengths(graph, numbers)) is not None:
            return template.graph, lengths
    if len(samples) == _SAMPLES and family.attempts < _MOST_TEMPLATES:
        family.attempts += 1
        for least, ahead in ((1024, 2), (64, 2), (2, 1)):
            template = None
            with suppress(Exception):  # an op, which may be a user's, that takes only plain integers
                template = _generalised(graph, samples, least, ahead)
            if template is not None and (lengths := template.lengths(graph, numbers)) is not None:
                with suppress(LimitError):  # its capacities are too large
                    runtime.prepare(template.graph)
                    family.templates.append(template)
                    return template.graph, lengths
    return graph, ()


def _is_light(definition: Definition) -> bool:
    if unpacks(definition):  # its blocks are read by whole words only at exact sizes
        return False
    most = _MOST_PRODUCTS if definition.factors else _MOST_WORK
    work = definition.size + definition.extent if definition.composite else definition.size * definition.extent
    return bool(definition.origin) and work <= most


def _room_for(size: int) -> int:
    """The most capacity for so many elements. A growing length needs 4 times; more of large blocks floods the pool."""
    return max(_FREE_ROOM, min(16 * size, _CHEAP_ROOM), 4 * size)


def _largest(graph: Graph) -> int:
    """The most elements that a step may store. One that only lays out a leaf stores none."""
    steps = (step for step, _ in graph.steps if isinstance(step, Definition))
    return max(step.size for step in steps if step.name != views.laid_out.name)


@lru_cache(maxsize=4096)
def _take_apart(step: Definition | Leaf) -> tuple[Hashable, tuple[int, ...]]:
    numbers: list[int] = []

    def skeleton(item: Any) -> Any:
        if type(item) is int:
            numbers.append(item)
            return int
        if isinstance(item, tuple) and type(item) is not Spec:
            return type(item), *map(skeleton, item)
        return Spec if type(item) is Spec else (type(item), item)

    if isinstance(step, Definition):
        return skeleton((step.origin, step.spec.shape)), tuple(numbers)
    if step.layout is None:
        return step, ()
    found = skeleton((step.spec.shape, () if step.layout.is_flat else step.layout.shape))
    return (found, step.spec.dtype, step.layout.tile), tuple(numbers)


def _generalised(graph: Graph, samples: Sequence[Sequence[int]], least: int, ahead: int) -> Template | None:
    """Integers that were equal in every sample share a length, which gets a capacity of `least` or more."""
    scope, histories = Scope(), enumerate(zip(*samples, strict=True))
    sizes: dict[tuple[int, ...], Any] = {}
    template = Template(graph, [], [], [], {})

    def size(made: Any = None) -> Any:
        place, history = next(histories)
        if made is None and len(set(history)) > 1 and history not in sizes:
            hi = max(power_of_two(max(map(abs, history)) * (ahead if history[-1] == max(history) else 1)), least)
            lo = 1 if min(history) > 0 else 0 if min(history) == 0 else -hi
            sizes[history] = scope.length(history[-1], lo, hi)
            template.places.append((place, lo, hi))
        elif is_size(made):
            sizes.setdefault(history, made)
        found = sizes.get(history, history[-1]) if made is None else made
        template.formulas.append(formula_of(found))
        return found

    def rebuilt(item: Any, specs: Iterator[Spec]) -> Any:
        if type(item) is int or type(item) is Spec:
            return size() if type(item) is int else next(specs)
        if not isinstance(item, tuple):
            return item
        parts = [rebuilt(part, specs) for part in item]
        return item._make(parts) if hasattr(item, "_make") else type(item)(parts)

    steps: list[tuple[Definition | Leaf, tuple[int, ...]]] = []
    made: list[tuple[int, Spec]] = []  # for each step of the graph, its new number and its spec

    def add(step: Definition | Leaf, *inputs: int) -> tuple[int, Spec]:
        steps.append((step, inputs))
        return len(steps) - 1, step.spec if isinstance(step, Leaf) else step.spec_in(scope)

    for number, (step, inputs) in enumerate(graph.steps):
        if isinstance(step, Definition):
            op, *arguments = rebuilt(step.origin, (made[n][1] for n in inputs))
            made.append(add(define_in(scope, op, *arguments), *(made[n][0] for n in inputs)))
            for n in made[-1][1].shape:
                size(n)
        elif step.layout is None:
            made.append(add(step))
        else:
            shape, stored = rebuilt((step.spec.shape, () if step.layout.is_flat else step.layout.shape), iter(()))
            if varies((*shape, *stored)):
                layout = Layout(stored, step.layout.tile) if stored else Layout.flat(prod(shape))
                spec = Spec((capacity(layout.quads * 4),), step.spec.dtype)
                leaf, _ = add(Leaf(spec, Layout.flat(*spec.shape), is_loose=True))
                made.append(add(define_in(scope, views.laid_out, spec, shape, layout), leaf))
            else:
                template.leaves[number] = step
                made.append(add(step))
    outputs = [
        n if is_dense(spec.shape) else add(define_in(scope, views.reshape, spec, (prod(spec.shape),)), n)[0]
        for n, spec in (made[number] for number in graph.outputs)
    ]
    if scope.pinned:
        return None
    donated = tuple(made[number][0] for number in graph.donated if number in template.leaves)
    template.guards.extend(scope.guards)
    return template._replace(graph=Graph(tuple(steps), tuple(outputs), donated=donated))
