"""A function of complex elements as one op for each plane of its result, where it would be dozens on real parts.

Those cost the host a node each, and the device a launch for each part that both planes use. The function is traced
once, for single elements, and the expressions of its ops are written into each other.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any

from twinshade.compiler.fuse import MAX_COST
from twinshade.core.arrays import Array
from twinshade.core.graph import twin
from twinshade.core.ops import apply
from twinshade.core.recipes import Recipe, Specs, traced
from twinshade.shared import shapes
from twinshade.shared.definitions.forms import MAX_INPUTS, Input, Map
from twinshade.shared.definitions.op import Definition, Op, Spec
from twinshade.shared.expressions import rewrite
from twinshade.shared.expressions.expr import Expr
from twinshade.shared.shapes import Shape

_Plane = tuple[Op, list[int]]  # with the places of its inputs in a recipe's list


def traced_by_planes(name: str, function: Callable[..., Array], options: Hashable, specs: Specs) -> Recipe | None:
    found = _planes(name, function, options, tuple([spec and Spec((), spec.dtype) for spec in specs]))
    return traced(function, options, specs) if found is None else traced(_applied, found, specs)


def _applied(options: tuple[Recipe, tuple[_Plane, ...]], *arrays: Array) -> Array:
    recipe, planes = options
    given = [*(node for x in arrays for node in x._planes), *map(twin, recipe.scalars)]
    shape = shapes.broadcast(planes[0][0].name, *(x.shape for x in arrays))
    return Array(*(apply(op, shape, *(Array(given[n]) for n in used))._node for op, used in planes))


@lru_cache(maxsize=1024)
def _planes(
    name: str, function: Callable[..., Array], options: Hashable, specs: Specs
) -> tuple[Recipe, tuple[_Plane, ...]] | None:
    recipe = traced(function, options, specs)
    if recipe is None or len(recipe.steps) <= 2 or any(x.is_costly or x.spec.shape for x, _ in recipe.steps):
        return None
    planes = [_plane(name, recipe, len(specs), last) for last in (recipe.real, recipe.imag) if last is not None]
    return None if None in planes else (recipe, tuple(filter(None, planes)))


def _plane(name: str, recipe: Recipe, count: int, last: int) -> _Plane | None:
    """For the value at the place `last`, unless that is too much for one kernel. Equal scalars are one input."""
    keys = [(x.spec, x.word, x.words) for x in recipe.scalars]
    places: list[Any] = [*range(count), *(count + keys.index(key) for key in keys)]
    first = len(places)
    places += range(first, first + len(recipe.steps))
    needed = {last}
    steps: list[tuple[int, Definition, Sequence[int]]] = []
    for place, (definition, pick) in reversed(list(enumerate(recipe.steps, first))):
        if place in needed:
            steps.insert(0, (place, definition, pick(places)))
            needed.update(pick(places))
    used = sorted(place for place in needed if place < first)
    if not steps or len(used) > MAX_INPUTS or sum(definition.cost for _, definition, _ in steps) > MAX_COST:
        return None

    def build(shape: Shape, *inputs: Input) -> Map:
        def element(*index: Expr) -> Expr:
            values = {place: x.broadcast(index) for place, x in zip(used, inputs, strict=True)}
            for place, definition, reads in steps:
                values[place] = _written_into(definition.value, [values[n] for n in reads])
            return values[last]

        return Map(shape, steps[-1][1].spec.dtype, element)

    return Op(build, name), used


def _written_into(root: Expr, inputs: list[Expr]) -> Expr:
    return rewrite.replace([root], {}, lambda load, _: inputs[load.value.number])[0]
