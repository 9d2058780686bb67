"""Device memory: blocks in use, and a bounded pool of idle ones."""

import itertools
from collections import deque
from typing import Any, NamedTuple

from twinshade.shared.contract.device import Device
from twinshade.shared.contract.plan import Storage
from twinshade.shared.errors import OutOfMemoryError


class Allocation(NamedTuple):
    serial: int
    storage: Storage
    block: Any


class Lease:
    """Holds an allocation, and hands it back when dropped, on any thread and without a lock."""

    __slots__ = ("_allocation", "_returned", "block", "debt")

    def __init__(self, allocation: Allocation, returned: deque[Allocation]) -> None:
        self._allocation, self._returned, self.block = allocation, returned, allocation.block
        self.debt: Any = None  # what a failed run has yet to do before the block holds its result

    def __del__(self) -> None:
        try:
            self._returned.append(self._allocation)
        except AttributeError:  # interrupted before it was whole
            return


class Pool:
    """Used under its device's lock. Work is queued in order, so a block can be reused at once."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._serials = itertools.count()
        # Every block stays reachable from here. Otherwise the collector, on finding a lease in a cycle,
        # would finalise the driver's object at the same time as the lease hands it back.
        self._blocks: set[Any] = set()
        self._returned: deque[Allocation] = deque()
        self._idle: dict[Storage, list[Allocation]] = {}  # the least recently used size first
        self._idle_since: dict[int, int] = {}  # by serial: the call of `settle` that took it in
        self.spared: set[Storage] = set()
        self.idle_bytes = self.total_bytes = self.peak_bytes = self._calls = 0

    def take(self, storage: Storage) -> Lease:
        if self._idle.get(storage):
            # Always the oldest, so that a repeated run meets the same blocks and its bindings hold.
            allocation = min(self._idle[storage])
            self._remove(allocation)
        else:
            try:
                block = self._device.allocate(storage)
            except OutOfMemoryError:
                self._device.wait()
                self.settle(0)
                self._device.wait()
                block = self._device.allocate(storage)
            self._blocks.add(block)
            allocation = Allocation(next(self._serials), storage, block)
            self.total_bytes += storage.nbytes
            self.peak_bytes = max(self.peak_bytes, self.total_bytes)
        return Lease(allocation, self._returned)

    def make_room(self, wanted: list[Storage]) -> None:
        """Before a run that needs new blocks, free as many bytes of idle ones that it cannot use.

        So the pool does not lift the peak. A size that is freed and then comes back belongs to a loop,
        and is spared from then on.
        """
        if all(map(self._idle.__contains__, wanted)):
            return
        missing = sum(
            storage.nbytes * max(wanted.count(storage) - len(self._idle.get(storage, ())), 0) for storage in set(wanted)
        )
        if missing >= 2**20:
            for storage in [s for s in self._idle if s not in wanted and s not in self.spared]:
                if missing > 0:
                    missing -= storage.nbytes * len(self._idle[storage])
                    self.spared.add(storage)
                    self._free(self._idle[storage].copy())

    def settle(self, limit: int, patience: int = 0) -> None:
        """Take in what has been dropped, and keep at most `limit` bytes idle.

        A block stays for `patience` more calls whatever the limit, so a loop that needs more does not allocate anew.
        """
        self._calls += 1
        while self._returned:
            allocation = self._returned.popleft()
            self._idle[allocation.storage] = [*self._idle.pop(allocation.storage, ()), allocation]
            self._idle_since[allocation.serial] = self._calls
            self.idle_bytes += allocation.storage.nbytes
        if self.idle_bytes > limit or len(self._idle_since) > 2048:
            bytes_left, count_left, doomed = self.idle_bytes, len(self._idle_since), []
            for allocation in itertools.chain.from_iterable(self._idle.values()):
                if bytes_left <= limit * 3 // 4 and count_left <= 1024:
                    break
                if self._calls - self._idle_since[allocation.serial] >= patience:
                    bytes_left, count_left = bytes_left - allocation.storage.nbytes, count_left - 1
                    doomed.append(allocation)
            self._free(doomed)

    def _remove(self, allocation: Allocation) -> None:
        idle = self._idle[allocation.storage]
        idle.remove(allocation)
        if not idle:
            del self._idle[allocation.storage]
        self.idle_bytes -= allocation.storage.nbytes
        del self._idle_since[allocation.serial]

    def _free(self, allocations: list[Allocation]) -> None:
        for allocation in allocations:
            self._remove(allocation)
            self._blocks.discard(allocation.block)
            self.total_bytes -= allocation.storage.nbytes
        if allocations:
            self._device.free([allocation.block for allocation in allocations])
