"""What every transform does first with a user's function and its arguments."""

from collections.abc import Callable, Sequence
from typing import Any

from twinshade.core import trees
from twinshade.core.arrays import Array, as_array, asarray
from twinshade.core.host import is_array
from twinshade.functions.promotion import has_wide
from twinshade.shared.dtypes import FLOAT64
from twinshade.shared.errors import ArgumentError
from twinshade.shared.sizes import Size
from twinshade.transforms.arguments import Marked


def snapshot(tree: Any) -> Any:
    """`tree` with our own arrays for other libraries', and with new handles for ours."""

    def convert(leaf: Any) -> Any:
        if type(leaf) is Array:
            return leaf.copy()
        if type(leaf) is Marked:
            return convert(leaf.value)
        return asarray(leaf) if is_array(leaf) and type(leaf) is not Size else leaf

    return trees.map_leaves(convert, tree)


def call_with_arrays(fn: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    args, kwargs = trees.frozen(snapshot((args, kwargs)))
    return fn(*args, **kwargs)


def check_callable(fn: Any, op: str) -> None:
    if not callable(fn):
        raise ArgumentError(f"{op}: the first argument must be a function, not {type(fn).__name__}")


def as_arrays(tree: Any, op: str, others: Any = ()) -> Any:
    """Beside a wide array, there or among `others`, a Python float keeps its 64 bits."""
    is_wide = has_wide(trees.flatten((tree, others))[0])

    def convert(leaf: Any) -> Array:
        x = as_array(leaf, op, FLOAT64 if type(leaf) is float and is_wide else None)
        x._node.weak |= type(leaf) is float  # so that it promotes as it would have
        return x

    return trees.map_leaves(lambda leaf: None if leaf is None else convert(leaf), tree)
