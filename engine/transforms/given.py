"""What every transform does first with a user's function and its arguments."""

from collections.abc import Callable, Sequence
from typing import Any

from twinshade.core import trees
from twinshade.core.arrays import Array, as_array, as_exact
from twinshade.core.host import is_array
from twinshade.functions.promotion import has_wide
from twinshade.shared.dtypes import FLOAT64, INT64
from twinshade.shared.errors import ArgumentError
from twinshade.shared.sizes import Size
from twinshade.transforms.arguments import Marked, holds_wide


def snapshot(tree: Any) -> Any:
    """`tree` with new handles for our arrays, and our own for other libraries', which stay wide if one of ours is."""
    from_host = as_exact if holds_wide(trees.flatten(tree)[0]) else as_array

    def convert(leaf: Any) -> Any:
        if type(leaf) is Array:
            return leaf.copy()
        if type(leaf) is Marked:
            return convert(leaf.value)
        return from_host(leaf, "asarray") if is_array(leaf) and type(leaf) is not Size else leaf

    return trees.map_leaves(convert, tree)


def call_with_arrays(fn: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    args, kwargs = trees.frozen(snapshot((args, kwargs)))
    return fn(*args, **kwargs)


def check_callable(fn: Any, op: str) -> None:
    if not callable(fn):
        raise ArgumentError(f"{op}: the first argument must be a function, not {type(fn).__name__}")


def is_wide_number(leaf: Any) -> bool:
    return has_wide([leaf]) and leaf._node.weak


def keeps_numbers(tree: Any) -> bool:
    """Whether Python numbers have 64 bits beside these: an array of `twinshade.numpy`, or a number that has them."""
    return any(True for _ in trees.holders(tree)) or any(map(is_wide_number, trees.flatten(tree)[0]))


def as_number(x: Array) -> Array:
    """Mark an array that was just made, so that it promotes as a Python number does."""
    x._node.weak = True
    return x


def with_wide_numbers(tree: Any, op: str) -> Any:
    wide = {int: INT64, float: FLOAT64}
    return trees.map_leaves(lambda x: as_number(as_array(x, op, wide[type(x)])) if type(x) in wide else x, tree)


def as_arrays(tree: Any, op: str, others: Any = ()) -> Any:
    """Beside a wide array, there or among `others`, Python floats and other libraries' arrays keep their 64 bits."""
    is_wide = holds_wide(trees.flatten((tree, others))[0])

    def convert(leaf: Any) -> Array:
        if is_wide and is_array(leaf):
            return as_exact(leaf, op)
        x = as_array(leaf, op, FLOAT64 if type(leaf) is float and is_wide else None)
        x._node.weak |= type(leaf) is float  # so that it promotes as it would have
        return x

    return trees.map_leaves(lambda leaf: None if leaf is None else convert(leaf), tree)
