"""Keys for a model's random nodes, which draw afresh at every trip of a loop and, with no seed, at every run.

A plan is pure, so such a node takes its key from the run under way, between two plans.
"""

import itertools
import secrets
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import twinshade as ts
from twinshade.core import context
from twinshade.core.arrays import Array
from twinshade.importers.limits import leave_trace


class Draws:
    """How often in a run each node with a seed has drawn. If `repeatable`, those without one count too, together.

    Their keys come from the `given` one, if there is one.
    """

    def __init__(self, repeatable: bool = False, given: Array | None = None) -> None:
        self._repeatable, self._given = repeatable or given is not None, given
        self._counts: dict[tuple[str, float] | None, Iterator[int]] = {}

    def key(self, node: str, seed: float | None) -> Array:
        if seed is None and not self._repeatable:
            return ts.random.key(secrets.randbits(64))
        number = next(self._counts.setdefault(None if seed is None else (node, seed), itertools.count()))
        if self._given is not None and seed is None:
            return ts.random.fold_in(self._given, number)
        return ts.random.key((number << 32 | zlib.crc32(repr(seed).encode())) % 2**64)


_current: ContextVar[Draws] = ContextVar("draws")


@contextmanager
def drawing(key: Array | None = None) -> Iterator[None]:
    """Around a run. One that a user traces, or that `parity` repeats, must draw the same on every backend."""
    state = context.current()
    is_repeated = state.tracing or not all(tape.opens_jit for tape in state.tapes)
    token = _current.set(Draws(is_repeated, key))
    try:
        yield
    finally:
        _current.reset(token)


def next_key(seed: float | None = None) -> Array:
    """The next key of the node that is running."""
    leave_trace("its result differs from run to run")
    return _current.get(Draws()).key(context.current().label, seed)
