"""Compiling on several cores for llvmpipe.

llvmpipe turns a program into machine code at its first draw, on the thread that draws, and for that context alone.
But it leaves the code in Mesa's disk cache, from which another context loads it in a twentieth of the time. So other
threads *rehearse* programs in contexts of their own, while this one is still planning, or compiling the rest.
Nothing waits for a rehearsal or uses its result, so without that cache only the gain is lost.
"""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from twinshade.backends.common.programs import MAX_PROGRAMS
from twinshade.shared.contract.plan import program_key

Rehearse = Callable[[Iterator[str]], None]

THREADS = min((os.cpu_count() or 1) - 1, 3)  # more would wait for the planner
FEW_PROGRAMS = 3  # in a plan, which do not repay a second context


class Rehearsals:
    """`open_context` gives a function that compiles in a new context, on any one thread at a time."""

    def __init__(self, open_context: Callable[[], Rehearse]) -> None:
        self._open_context, self._lock = open_context, threading.Lock()
        self._threads = ThreadPoolExecutor(max(THREADS, 1), "twinshade-compile")
        self._jobs: dict[Rehearse, Future[None]] = {}
        self._waiting: dict[str, str] = {}  # sources by key, the latest last
        self._seen: set[str] = set()
        self._new = 0  # programs since the last plan was loaded

    def expect(self, source: str) -> None:
        with self._lock:
            if (key := program_key(source)) in self._seen:
                return
            self._seen.add(key)
            self._waiting[key] = source
            self._new += 1
            if self._new > FEW_PROGRAMS:
                self._start()

    def _start(self) -> None:
        rehearse = next((rehearse for rehearse, job in self._jobs.items() if job.done()), None)
        if rehearse is not None or len(self._jobs) < THREADS:
            rehearse = rehearse or self._open_context()
            with contextlib.suppress(RuntimeError):  # the interpreter is exiting
                self._jobs[rehearse] = self._threads.submit(rehearse, self._latest())

    def _latest(self) -> Iterator[str]:
        """A thread takes the latest first, and so meets `unclaimed` in the middle."""
        with contextlib.suppress(KeyError):
            while True:
                yield self._waiting.popitem()[1]

    def unclaimed(self, sources: Sequence[str]) -> Iterator[str]:
        """Those of a plan's sources that no thread has taken by the time that the caller comes to them."""
        self._new = 0
        if len(self._seen) > MAX_PROGRAMS:
            self._seen.clear()
        for source in sources:
            self._seen.add(key := program_key(source))
            if self._waiting.pop(key, None) is not None:
                yield source
