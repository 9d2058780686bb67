"""The places in a nest of lists, tuples and dicts: naming them, and matching them with another nest's."""

from collections.abc import Iterator
from typing import Any

from twinshade.core.trees import Holder
from twinshade.shared.errors import ArgumentError


def named_leaves(tree: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """The leaves in the order of `trees.flatten`, each with the keys and positions that lead to it."""
    if not isinstance(tree, dict | list | tuple):
        yield path, tree._held() if isinstance(tree, Holder) else tree
        return
    for key in _keys(tree):
        yield from named_leaves(tree[key], f"{path}.{key}" if path else str(key))


def pair_leaves(op: str, tree: Any, other: Any, path: str = "") -> Iterator[tuple[Any, Any]]:
    """Each leaf of `tree`, with what `other` has in its place. Dicts match by key, and None matches anything."""
    if isinstance(tree, Holder):
        yield tree._held(), other._held() if isinstance(other, Holder) else other
        return
    if not isinstance(tree, dict | tuple | list):
        yield tree, other
        return
    keys = _keys(tree)
    if other is not None and (not isinstance(other, dict | tuple | list) or set(_keys(other)) != set(keys)):
        raise ArgumentError(
            f"{op}: the arrays must nest alike, but {path or 'the top level'} holds {_describe(other)} "
            f"instead of {_describe(tree)}"
        )
    for key in keys:
        yield from pair_leaves(op, tree[key], None if other is None else other[key], f"{path}[{key!r}]")


def _keys(branch: Any) -> list[Any]:
    return list(branch if isinstance(branch, dict) else range(len(branch)))


def _describe(item: Any) -> str:
    if isinstance(item, dict):
        return f"the keys {list(item)}"
    return f"{len(item)} items" if isinstance(item, tuple | list) else "one value"
