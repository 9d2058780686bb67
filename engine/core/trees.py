"""Nested lists, tuples and dicts, taken apart into leaves and put together again."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, cast


class Holder:
    """An array of `twinshade.numpy`. It is a branch that holds one `Array`, so it passes whole through transforms."""

    __slots__ = ()

    def _held(self) -> Any:
        raise NotImplementedError

    def _watched(self) -> tuple[Any, Hashable]:
        """The `Array` that its writes rebind, and which part of that it is."""
        raise NotImplementedError

    def _freeze(self) -> None:
        """Refuse writes, since it is a copy of a caller's array."""
        raise NotImplementedError

    @classmethod
    def _around(cls, leaf: Any) -> Any:
        raise NotImplementedError


_BRANCHES = (dict, tuple, list, Holder)
_HELD = "held"  # in place of a dict's keys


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
    if type(item) is not tuple and isinstance(item, Holder):
        leaves.append(item._held())
        return cast(Hashable, type(item)), _HELD, (None,)
    return type(item), None, tuple([_take_apart(value, leaves) for value in item])


def unflatten(structure: Any, leaves: Iterable[Any]) -> Any:
    return _build(structure, iter(leaves))


def _build(structure: Any, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    items = [_build(child, leaves) for child in children]
    if keys is not None:
        return kind._around(*items) if keys == _HELD else dict(zip(keys, items, strict=True))
    return kind(*items) if hasattr(kind, "_fields") else kind(items)


def map_leaves(change: Callable[[Any], Any], tree: Any) -> Any:
    leaves, structure = flatten(tree)
    return unflatten(structure, map(change, leaves))


def holders(tree: Any) -> Iterator[Holder]:
    if isinstance(tree, Holder):
        yield tree
    elif isinstance(tree, dict | tuple | list):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from holders(item)


def frozen(tree: Any) -> Any:
    """Arguments that were just rebuilt, with their holders made read-only."""
    for holder in holders(tree):
        holder._freeze()
    return tree
