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
    """The memory of such an array. It gets its `value` when that is first used, and then has no `mask`."""

    __slots__ = ("_choice", "mask", "whole")

    def __init__(self, whole: Array, mask: Array) -> None:
        """The two have one shape. Nothing else holds the first handle, and nothing rebinds the second."""
        self.whole, self._choice, self.trace = whole, current_choice(), None
        self.mask: Array | None = mask

    def __getattr__(self, name: str) -> Array:
        if name != "value":
            raise AttributeError(name)
        with context.plain(), placed(self._choice):
            found = self.whole[self.mask]
        self.whole._rebind(found._node, found._imag)  # a loop must see that the handle was made outside it
        self.value, self.mask = self.whole, None
        return self.value

    def is_under(self, mask: Array) -> bool:
        return self.mask is not None and _is_same(self.mask._node, mask._node, _DEPTH)

    def takes(self, new: Memory) -> bool:
        """Take the elements of another under the same mask, as in `x[mask] += 1`, if it is one."""
        if type(new) is not Chosen or new.mask is None or new.whole.dtype is not self.whole.dtype:
            return False
        if is_under := self.is_under(new.mask):
            self.whole._rebind(new.whole._node, new.whole._imag)
        return is_under


def _is_same(a: Node, b: Node, depth: int) -> bool:
    """Whether they are sure to be equal, as `x > 0` is when it is written twice."""
    if a is b:
        return True
    first, second = a.source, b.source
    if first is None or second is None:
        return a.spec == b.spec and (a.word, a.words) == (b.word, b.words) != (None, ())
    is_alike = depth > 0 and first[0] is second[0] and not a.siblings
    return is_alike and all(_is_same(x, y, depth - 1) for x, y in zip(first[1], second[1], strict=True))
