"""Nested lists, tuples and dicts, taken apart into leaves and put together again."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

_BRANCHES = (dict, tuple, list)


def flatten(tree: Any) -> tuple[list[Any], Hashable]:
    """The leaves in order, and a hashable description of the rest."""
    leaves: list[Any] = []
    return leaves, _take_apart(tree, leaves)


def _take_apart(item: Any, leaves: list[Any]) -> Hashable:
    if not isinstance(item, _BRANCHES):
        leaves.append(item)
        return None
    if isinstance(item, dict):
        return type(item), tuple(item), tuple([_take_apart(value, leaves) for value in item.values()])
    return type(item), None, tuple([_take_apart(value, leaves) for value in item])


def unflatten(structure: Any, leaves: Iterable[Any]) -> Any:
    return _build(structure, iter(leaves))


def _build(structure: Any, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    items = [_build(child, leaves) for child in children]
    if keys is not None:
        return dict(zip(keys, items, strict=True))
    return kind(*items) if hasattr(kind, "_fields") else kind(items)


def map_leaves(change: Callable[[Any], Any], tree: Any) -> Any:
    leaves, structure = flatten(tree)
    return unflatten(structure, map(change, leaves))
