"""A bounded cache of compiled programs, keyed by their source."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, TypeVar

from twinshade.shared.errors import CompileError

Program = TypeVar("Program")
MAX_PROGRAMS = 512  # beyond those that cached plans hold


class ProgramCache(Generic[Program]):
    def __init__(self, compile_all: Callable[[Sequence[str]], Iterable[Program]]) -> None:
        self._compile_all = compile_all
        self._programs: OrderedDict[str, Program] = OrderedDict()

    def get(self, sources: Sequence[str]) -> list[Program]:
        missing = [source for source in dict.fromkeys(sources) if source not in self._programs]
        if missing:
            self._programs.update(zip(missing, self._compile_all(missing), strict=True))
        for source in sources:
            self._programs.move_to_end(source)
        found = [self._programs[source] for source in sources]
        while len(self._programs) > MAX_PROGRAMS:
            self._programs.popitem(last=False)
        return found

    def clear(self) -> None:
        self._programs.clear()


def compile_error(backend: str, message: object, source: str) -> CompileError:
    listing = "\n".join(f"{number:4}  {line}" for number, line in enumerate(source.splitlines(), 1))
    return CompileError(f"{backend}: the driver rejected a program.\n{message}\n\n{listing}")
