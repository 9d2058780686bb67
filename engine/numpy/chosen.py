"""`x[mask]`, for as long as nothing needs its length, which only the device knows.

Until then it is all of `x` beside the mask. Ufuncs work on all of that, and an assignment through the same mask is a
`where`. So `x[mask] = f(x[mask])` reads nothing back, and its plan does not depend on the data.
"""

from twinshade.core import context
from twinshade.core.arrays import Array
from twinshade.core.graph import Node
from twinshade.numpy.memory import Memory
from twinshade.runtime.choice import current_choice
from twinshade.runtime.placement import placed

_DEPTH = 4  # of the ops in which two masks are compared


class Chosen(Memory):
    """The memory of such an array. Its `parts` are all of `x` and the mask, until its `value` is first used."""

    __slots__ = ("_choice", "parts")

    def __init__(self, whole: Array, mask: Array) -> None:
        """The two have one shape, and nothing rebinds them."""
        self.parts: tuple[Array, Array] | None = whole, mask
        self._choice, self.trace = current_choice(), None

    def __getattr__(self, name: str) -> Array:
        if name != "value":
            raise AttributeError(name)
        if (parts := self.parts) is not None:  # or else another thread has just done this
            with context.plain(), placed(self._choice):
                found = parts[0][parts[1]].copy()
            found._born = parts[0]._born  # a loop must see that it was made outside
            for node in found._planes:  # have its first run keep it, or a loop's graphs differ by what is still pending
                node.seen = node.costly = node.source is not None
            self.value, self.parts = found, None
        return self.value


def whole_under(memory: Memory, mask: Array) -> Array | None:
    """All that a memory is still to be chosen from, if that is by an equal mask."""
    parts = memory.parts if type(memory) is Chosen else None
    return parts[0] if parts is not None and _is_same(parts[1]._node, mask._node, _DEPTH) else None


def overwrite(old: Memory, new: Memory) -> bool:
    """Give one the other's elements, as in `x[mask] += 1`, if neither needs counting for that."""
    if type(old) is not Chosen or type(new) is not Chosen or new.parts is None:
        return False
    whole = whole_under(old, new.parts[1])
    if whole is None or whole.dtype is not new.parts[0].dtype:
        return False
    old.parts = new.parts
    return True


def _is_same(a: Node, b: Node, depth: int) -> bool:
    """Whether they are sure to be equal, as `x > 0` is when it is written twice."""
    if a is b:
        return True
    first, second = a.source, b.source
    if first is None or second is None:
        return a.spec == b.spec and (a.word, a.words) == (b.word, b.words) != (None, ())
    is_alike = depth > 0 and first[0] is second[0] and not a.siblings
    return is_alike and all(_is_same(x, y, depth - 1) for x, y in zip(first[1], second[1], strict=True))
