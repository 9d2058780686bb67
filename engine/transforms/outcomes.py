"""What a traced function returned and assigned, as nests from which each replay makes its own."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

from twinshade.core import trees
from twinshade.core.arrays import Array
from twinshade.shared.sizes import is_size
from twinshade.transforms.arguments import is_transparent
from twinshade.transforms.attributes import own_attributes, put
from twinshade.transforms.survey import Survey, is_open


class _Thing(int):
    """The number of something that the call brought."""


class _Made(NamedTuple):
    """An object that the function made."""

    empty: Callable[[], Any]
    fields: dict[Any, Any]


def _map(change: Callable[[Any], Any], branch: Any) -> Any:
    keys = list(branch) if isinstance(branch, dict) else None
    return trees.unflatten((type(branch), keys, [None] * len(branch)), map(change, branch.values() if keys else branch))


def describe(result: Any, changes: Sequence[tuple[int, str | None, Any]], survey: Survey, start: int) -> Any:
    """A nest whose leaves are the arrays and sizes in both, and whatever else is the same at every call."""
    opened: set[int] = set()

    def is_fresh(leaf: Any) -> bool:
        return is_size(leaf) or (type(leaf) is Array and leaf._born > start)

    def nest(value: Any, is_assigned: bool) -> Any:
        """What is returned is a copy of an array or a list that the call brought. What is assigned is the same one."""
        is_branch = isinstance(value, list | tuple | dict)
        if id(value) in survey.numbers and (is_assigned or not (is_branch or type(value) is Array)):
            return _Thing(survey.numbers[id(value)])
        if is_branch:
            made = _map(partial(nest, is_assigned=is_assigned), value)
            if is_assigned and isinstance(value, dict) and type(value) is not dict:
                (empty := copy(value)).clear()
                return _Made(partial(copy, empty), made)
            return made
        if is_open(value) and is_transparent(value) and id(value) not in opened:
            opened.add(id(value))
            fields = {name: nest(x, is_assigned=True) for name, x in own_attributes(value).items()}
            if any(type(x) is _Thing or is_fresh(x) for x in trees.flatten(fields)[0]):
                opened.remove(id(value))
                kind = type(value)
                return _Made(kind if kind is SimpleNamespace else partial(object.__new__, kind), fields)
        return value

    return nest(result, False), [(_Thing(number), name, nest(value, True)) for number, name, value in changes]


def is_plain(outcome: Any) -> bool:
    """Whether it is only a result, with nothing to put in."""
    leaves = trees.flatten(outcome)[0]
    return not any(type(x) is _Thing or type(x) is partial or x is SimpleNamespace for x in leaves)


def carry_out(outcome: Any, things: Sequence[Any]) -> Any:
    """Make the assignments, and give the result."""

    def built(item: Any) -> Any:
        if type(item) is _Thing:
            return things[item]
        if type(item) is not _Made:
            return _map(built, item) if isinstance(item, list | tuple | dict) else item
        made = item.empty()
        for name, value in item.fields.items():
            (made.__setitem__ if isinstance(made, dict) else partial(put, made))(name, built(value))
        return made

    result, changes = built(outcome)
    for thing, name, value in changes:
        thing._assign(value) if type(thing) is Array else put(thing, name, value)
    return result
