"""A plan: programs, buffers and launches as plain data. Making one needs no device."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from twinshade.shared.contract.kernel import Kernel
from twinshade.shared.contract.layout import Layout
from twinshade.shared.contract.uniforms import Field
from twinshade.shared.dtypes import DType


class Storage(NamedTuple):
    """An allocation of `width` × `height` quads. One of greater height can stand in for it."""

    dtype: DType
    width: int
    height: int

    @property
    def nbytes(self) -> int:
        return self.width * self.height * 4 * self.dtype.itemsize


def bucket(n: int) -> int:
    """`n` rounded up by at most a sixteenth, so that pools see few distinct sizes."""
    step = 1 << max(n.bit_length() - 5, 0)
    return max(-(-n // step) * step, 1)


@dataclass(frozen=True)
class Launch:
    """One dispatch or draw. `reads` and `writes` number buffers, in the order the program binds them.

    On WebGPU `grid` counts workgroups, and a buffer named again is bound at its next window. On WebGL
    it is the viewport.
    """

    ops: tuple[str, ...]
    schedule: str
    source: str = field(repr=False)
    grid: tuple[int, ...]
    reads: tuple[int, ...]
    writes: tuple[int, ...]
    uniforms: tuple[Field, ...] = field(default=(), repr=False)
    kernel: Kernel | None = field(default=None, repr=False)  # for a backend that interprets
    is_long: bool = field(default=False, repr=False)  # then it starts new work, as a watchdog counts work


def program_key(source: str) -> str:
    """The source without the heading that names its ops, since different ops often come to the same code."""
    before, _, heading_on = source.partition("// ")
    return before + heading_on.partition("\n")[2]


class Generated(NamedTuple):
    """A kernel's launches. Their buffers number the inputs, then the output, then `scratch`.

    Scratch buffers that ask for equal storage get equal storage, as the targets of one draw must have.
    """

    layout: Layout
    launches: tuple[Launch, ...]
    scratch: tuple[Storage, ...] = ()


class Result(NamedTuple):
    """Where a plan leaves one of its outputs."""

    buffer: int
    layout: Layout


@dataclass(frozen=True)
class Plan:
    """Launches over numbered buffers. The caller brings the first `inputs` buffers, and the scalars."""

    backend: str
    inputs: int
    buffers: tuple[Storage, ...]
    launches: tuple[Launch, ...]
    results: tuple[Result | None, ...]

    def __str__(self) -> str:
        lines = [f"{self.backend} plan: {len(self.launches)} launches over {len(self.buffers)} buffers"]
        for number, launch in enumerate(self.launches):
            lines.append(f"{number:4}  {', '.join(launch.ops)}  [{launch.schedule}]")
        return "\n".join(lines)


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

    @abstractmethod
    def storage(self, dtype: DType, quads: int) -> Storage:
        """The allocation for so many quads. Raises LimitError if the device has none so large."""

    def can_bind(self, arrays: Iterable[tuple[DType, int]]) -> bool:
        """Whether one launch can use arrays of these dtypes and sizes, given that they are few enough."""
        return True

    @abstractmethod
    def chunk(self, reduction: Reduction) -> int:
        """How many of a reduction's terms one pass should merge."""

    @abstractmethod
    def generate(self, kernel: Kernel, once: bool) -> Generated:
        """Schedule a kernel and write its source. A kernel run only `once` prefers shared programs."""
