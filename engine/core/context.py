"""What surrounds a call: the chosen backend, and any traces, tapes and profiles. Local to a thread or task."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from twinshade.core.ops import Tape
    from twinshade.runtime.choice import Choice
    from twinshade.runtime.profiling import Profile


class Context(NamedTuple):
    choice: Choice | None = None
    tracing: bool = False  # whether a function is being traced, so that nothing should run unasked
    tapes: tuple[Tape, ...] = ()
    label: str = ""  # the model's node whose ops are being applied, for reports
    profiles: tuple[Profile, ...] = ()


_current = ContextVar("twinshade", default=Context())  # noqa: B039  (it is immutable)
current = _current.get


@contextmanager
def changed(**fields: Any) -> Iterator[None]:
    token = _current.set(current()._replace(**fields))
    try:
        yield
    finally:
        _current.reset(token)
