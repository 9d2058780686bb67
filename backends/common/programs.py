"""A bounded cache of compiled programs, keyed by their source."""

import contextlib
from collections import OrderedDict
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from typing import Generic, TypeVar

from twinshade.shared.contract.plan import program_key
from twinshade.shared.errors import CompileError

Program = TypeVar("Program")
MAX_PROGRAMS = 512  # beyond those that cached plans hold


class ProgramCache(Generic[Program]):
    """With `threads`, programs compile side by side, from the moment that they are expected."""

    def __init__(self, compile_one: Callable[[str], Program], threads: Executor | None = None) -> None:
        self._compile, self._threads = compile_one, threads
        self._programs: OrderedDict[str, Program] = OrderedDict()
        self._started: dict[str, Future[Program]] = {}

    def expect(self, source: str) -> None:
        """Unlike the rest, this may be called without the device's lock."""
        if self._threads and (key := program_key(source)) not in self._programs and key not in self._started:
            with contextlib.suppress(RuntimeError):  # the interpreter is exiting, so `get` compiles it
                self._started[key] = self._threads.submit(self._compile, source)

    def get(self, sources: Sequence[str]) -> list[Program]:
        keys = [program_key(source) for source in sources]
        try:
            for source in sources[1:]:
                self.expect(source)
            for key, source in zip(keys, sources, strict=True):
                if key not in self._programs:
                    started = self._started.get(key)
                    self._programs[key] = started.result() if started else self._compile(source)
                self._programs.move_to_end(key)
            return [self._programs[key] for key in keys]
        finally:
            for key in keys:
                if started := self._started.pop(key, None):
                    started.cancel()
            while len(self._programs) > MAX_PROGRAMS:
                self._programs.popitem(last=False)
            if len(self._started) > MAX_PROGRAMS:  # left by plans that failed half made
                self._started.clear()

    def clear(self) -> None:
        self._programs.clear()
        self._started.clear()


def compile_error(backend: str, message: object, source: str) -> CompileError:
    listing = "\n".join(f"{number:4}  {line}" for number, line in enumerate(source.splitlines(), 1))
    return CompileError(f"{backend}: the driver rejected a program.\n{message}\n\n{listing}")
