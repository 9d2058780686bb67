"""What a backend offers the engine."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from twinshade.shared.contract import uniforms
from twinshade.shared.contract.plan import Plan, Storage, Target
from twinshade.shared.dtypes import DType, HostArray


@dataclass(frozen=True)
class DeviceInfo:
    """A device that a backend can open. `index` and `name` are what TWINSHADE_DEVICE matches."""

    backend: str
    index: int
    name: str
    driver: str
    hardware: bool
    limits: dict[str, int] = field(default_factory=dict, compare=False)
    notes: tuple[str, ...] = field(default=(), compare=False)  # what makes it slower than it could be

    def __str__(self) -> str:
        return f"{self.backend}:{self.index} {self.name} ({'hardware' if self.hardware else 'software'})"


class Device(ABC):
    """An open device. The engine holds one lock and `current()` around every other call.

    A *block* is the backend's own object for one allocation, and must hash by identity.
    """

    info: DeviceInfo
    target: Target
    lost = False
    progress = 0  # how many launches of the latest run are sure to take place, even if it raised

    def current(self) -> AbstractContextManager[Any]:
        """Makes the device usable on this thread. It does not nest."""
        return nullcontext()

    @abstractmethod
    def allocate(self, storage: Storage) -> Any:
        """A new block, or OutOfMemoryError."""

    @abstractmethod
    def free(self, blocks: Sequence[Any]) -> None:
        """Give blocks back to the driver, once the queued work that uses them is done."""

    @abstractmethod
    def write(self, block: Any, data: HostArray) -> None:
        """Copy contiguous one-dimensional `data` to the start of a block."""

    @abstractmethod
    def read(self, block: Any, dtype: DType, count: int) -> HostArray:
        """A copy of a block's first `count` elements, after all queued work."""

    def expect(self, source: str) -> None:  # noqa: B027  (a device need not take the hint)
        """A hint that `load` will soon want this program."""

    @abstractmethod
    def load(self, plan: Plan) -> Any:
        """Compile a plan's programs, and return what `run` needs."""

    @abstractmethod
    def run(self, loaded: Any, blocks: tuple[Any, ...], scalars: Sequence[int], timed: bool) -> list[float]:
        """Queue a plan's launches, which have no loops, on these blocks and scalar words.

        If `timed`, return each launch's seconds.
        """

    @abstractmethod
    def wait(self) -> None:
        """Return when all queued work is done."""

    @abstractmethod
    def forget_programs(self) -> None:
        """Empty the caches of compiled programs."""

    def clock(self, work: Callable[[], object]) -> float:
        """The seconds from an idle device until it has finished what `work` queues."""
        self.wait()
        start = time.perf_counter()
        work()
        self.wait()
        return time.perf_counter() - start


class Backend(Protocol):
    """What a backend's package defines."""

    HELP: str  # how to get a missing driver
    portable_target: Callable[[], Target]  # hardware at the standard's own limits
    list_devices: Callable[[], list[DeviceInfo]]
    open_device: Callable[[DeviceInfo], Device]
    borrow: Callable[[object], Device | None]  # a BorrowedDevice, if an application's object is of this backend


class UniformData:
    """The uniform blocks of all of a plan's launches, in one buffer."""

    def __init__(self, plan: Plan, alignment: int) -> None:
        words: list[int] = []
        self.spans: list[tuple[int, int]] = []  # each launch's offset and size, in bytes
        places = []
        for launch in plan.launches:
            block = uniforms.pack(launch.uniforms)
            places += [(len(words) + n, f.scalar) for n, f in enumerate(launch.uniforms) if f.scalar is not None]
            self.spans.append((len(words) * 4, len(block) * 4))
            words += block + [0] * (-len(block) % max(alignment // 4, 1))
        self.words = np.array(words or [0] * 4, np.uint32)
        self._targets, self._sources = np.array(places, np.intp).reshape(-1, 2).T
        self.varies = bool(places)
        self._sent: Sequence[int] | None = None

    def refresh(self, scalars: Sequence[int], send: Callable[[HostArray], None]) -> None:
        """Call `send` with the buffer's words, unless it already holds these scalars."""
        if self._sent is None or (self.varies and scalars != self._sent):
            self._sent = None
            self.words[self._targets] = np.array(scalars, np.uint32)[self._sources]
            send(self.words)
            self._sent = scalars
