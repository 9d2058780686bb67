"""A plan: programs, buffers and launches as plain data. Making one needs no device."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from twinshade.shared.contract.kernel import Kernel
from twinshade.shared.contract.layout import Layout
from twinshade.shared.contract.uniforms import Field
from twinshade.shared.definitions.op import Definition
from twinshade.shared.dtypes import DType
from twinshade.shared.formulas import Formula


class Storage(NamedTuple):
    """An allocation of `width` × `height` quads. One of greater height can stand in for it.

    With several `layers`, it is so many of those, which one draw writes together. Only scratch has them.
    """

    dtype: DType
    width: int
    height: int
    layers: int = 1

    @property
    def nbytes(self) -> int:
        return self.width * self.height * self.layers * 4 * self.dtype.itemsize


def bucket(n: int) -> int:
    """`n` rounded up by at most a sixteenth, so that pools see few distinct sizes."""
    step = 1 << max(n.bit_length() - 5, 0)
    return max(-(-n // step) * step, 1)


@dataclass(frozen=True)
class Launch:
    """One dispatch or draw. `reads` and `writes` number buffers, in the order the program binds them.

    On WebGPU `grid` counts workgroups, and a buffer named again is bound at its next window. On WebGL
    it is the viewport, over which it draws one triangle, or else `points`.
    """

    ops: tuple[str, ...]
    schedule: str
    source: str = field(repr=False)
    grid: tuple[int, ...]
    reads: tuple[int, ...]
    writes: tuple[int, ...]
    uniforms: tuple[Field, ...] = field(default=(), repr=False)
    kernel: Kernel | None = field(default=None, repr=False)  # for a backend that interprets
    share: float = field(default=0, repr=False)  # of the work that a desktop's watchdog lets pass at once
    points: int = field(default=0, repr=False)

    def renumbered(self, buffers: Sequence[int], uniforms: tuple[Field, ...] = ()) -> "Launch":
        reads, writes = (tuple([buffers[n] for n in side]) for side in (self.reads, self.writes))
        return replace(self, reads=reads, writes=writes, uniforms=uniforms or self.uniforms)


class Repeat(NamedTuple):
    """A loop over the launches from `first` to before `end`, among which may be `inner` loops.

    It makes as many trips as the scalar `count` says, or else the buffer `stored_count`, which is read back. So is
    the buffer `condition` before each trip, and False ends the loop. The scalar `counter` is the trip's number.
    After a trip, the two buffers of each of `swaps` change places.
    """

    first: int
    end: int
    counter: int
    count: int | None  # type: ignore[assignment]
    stored_count: int | None
    condition: int | None
    swaps: tuple[tuple[int, int], ...]
    inner: tuple["Repeat", ...]

    def renumbered(self, shift: int, buffers: Sequence[int], scalars: Sequence[int]) -> "Repeat":
        return Repeat(
            self.first + shift,
            self.end + shift,
            scalars[self.counter],
            None if self.count is None else scalars[self.count],
            None if self.stored_count is None else buffers[self.stored_count],
            None if self.condition is None else buffers[self.condition],
            tuple((buffers[a], buffers[b]) for a, b in self.swaps),
            tuple(loop.renumbered(shift, buffers, scalars) for loop in self.inner),
        )


def program_key(source: str) -> str:
    """The source without the heading that names its ops, since different ops often come to the same code."""
    before, _, heading_on = source.partition("// ")
    return before + heading_on.partition("\n")[2]


class Generated(NamedTuple):
    """A kernel's launches. Their buffers number the inputs, then the outputs, then `scratch`.

    Scratch buffers that ask for equal storage get equal storage, as the targets of one draw must have.
    """

    layout: Layout
    launches: tuple[Launch, ...]
    scratch: tuple[Storage, ...] = ()
    loops: tuple[Repeat, ...] = ()


class Result(NamedTuple):
    """Where a plan leaves one of its outputs."""

    buffer: int
    layout: Layout


@dataclass(frozen=True)
class Plan:
    """Launches over numbered buffers. The caller brings the first `inputs` buffers, and the first scalars.

    The `derived` scalars follow those: each is a formula in the run's lengths, or None for a loop's counter. A result
    may be left in the buffer of an input that was donated. `notes` say what tied the plan to one length.
    """

    backend: str
    inputs: int
    buffers: tuple[Storage, ...]
    launches: tuple[Launch, ...]
    results: tuple[Result | None, ...]
    derived: tuple[Formula | None, ...] = ()
    loops: tuple[Repeat, ...] = ()
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        lines = [f"{self.backend} plan: {len(self.launches)} launches over {len(self.buffers)} buffers"]
        return "\n".join([*lines, *self._lines(0, len(self.launches), self.loops, "  "), *self.notes])

    def _lines(self, first: int, end: int, loops: Sequence[Repeat], indent: str) -> Iterator[str]:
        for loop in (*loops, None):
            for number in range(first, end if loop is None else loop.first):
                launch = self.launches[number]
                yield f"{number:4}{indent}{', '.join(launch.ops)}  [{launch.schedule}]"
            if loop is not None:
                read = [
                    name for name, n in (("count", loop.stored_count), ("condition", loop.condition)) if n is not None
                ]
                yield f"    {indent}repeat{', reading back its ' if read else ''}{' and '.join(read)}:"
                yield from self._lines(loop.first, loop.end, loop.inner, indent + "  ")
                first = loop.end


class Reduction(NamedTuple):
    """What decides whether a reduction needs several passes."""

    outputs: int
    extent: int
    is_contraction: bool
    is_contiguous: bool  # whether it runs along the last axis of what it reads


class Target(ABC):
    """A backend's generator for one record of capabilities. Equal targets make equal plans."""

    backend: str
    fuses_rows = False  # whether it has the row form
    has_plain_scratch = False  # whether any larger buffer can stand for a scratch one, as it cannot for a draw
    most_outputs = 4  # of one launch
    capabilities: Any = None

    @property
    def is_hardware(self) -> bool:
        return self.capabilities is not None and self.capabilities.hardware

    @property
    def tiles_wide(self) -> bool:
        """Whether it has the contraction form for 64-bit numbers. If not, those run as reductions."""
        return False

    @abstractmethod
    def storage(self, dtype: DType, quads: int) -> Storage:
        """The allocation for so many quads. Raises LimitError if the device has none so large."""

    def can_bind(self, arrays: Iterable[tuple[DType, int]]) -> bool:
        """Whether one launch can use arrays of these dtypes and sizes, given that they are few enough."""
        return True

    def offers(self, composite: Definition) -> bool:
        """Whether it has a schedule for the whole of a composite definition. If not, it is given the expansion."""
        return False

    @abstractmethod
    def chunk(self, reduction: Reduction) -> int:
        """How many of a reduction's terms one pass should merge."""

    def schedules(self, kernel: Kernel) -> Sequence[Hashable]:
        """The valid ones for a kernel, the default first. Each is a value whose `repr` names it in every process."""
        return [None]

    @abstractmethod
    def generate(self, kernel: Kernel, once: bool, schedule: Hashable = None) -> Generated:
        """A kernel's launches, under a schedule or the default. A kernel run only `once` prefers shared programs."""
