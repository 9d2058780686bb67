"""What surrounds the applying of an op: a trace, and tapes that watch. Local to a thread or task."""

from collections.abc import Callable, Iterable, MutableMapping
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any, NamedTuple

from twinshade.runtime.scopes import scoped
from twinshade.shared.sizes import Scope


class Tape(list[Any]):
    """Records of ops, in the order of their calls.

    Unless it `opens_jit`, a jitted function replays its plan as usual, and leaves here a function
    that would apply its ops one by one.
    """

    opens_jit = True

    def check_readable(self, x: Any) -> None:
        """Raise if this tape would lose track of an array whose values went to the host."""


class Context(NamedTuple):
    tracing: bool = False  # whether a function is being traced, so that nothing should run unasked
    used: MutableMapping[int, Any] | None = None  # in a trace, the arrays that it has used, by their ids
    sizes: Scope | None = None  # in a trace with lengths that vary
    sealed: int = 0  # in the body of a loop or the like, arrays made before this moment cannot be assigned to
    follow: Callable[[Iterable[Any]], None] | None = None  # in a trace, hears of the arguments of jitted functions
    faults: tuple[int, list[Any]] | None = None  # where traced checks are gathered, and `sealed` at that place
    tapes: tuple[Tape, ...] = ()
    label: str = ""  # the model's node whose ops are being applied, for reports


PLAIN = Context()  # outside every transform
_current = ContextVar("twinshade", default=PLAIN)
current = _current.get


def plain() -> AbstractContextManager[None]:
    return scoped(_current, PLAIN)


def changed(**fields: Any) -> AbstractContextManager[None]:
    return scoped(_current, current()._replace(**fields))
