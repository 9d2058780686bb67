"""One open device as the engine uses it: its lock, its pool and its cached plans."""

from __future__ import annotations

import os
import threading
import time
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from twinshade.compiler import Graph
from twinshade.core import context
from twinshade.runtime import settings
from twinshade.runtime.disk_cache import plan_for
from twinshade.runtime.interrupts import Deferral
from twinshade.runtime.pool import Lease, Pool
from twinshade.shared.contract.device import Device, DeviceInfo
from twinshade.shared.contract.layout import Layout
from twinshade.shared.contract.plan import Plan
from twinshade.shared.dtypes import DType, HostArray
from twinshade.shared.errors import BackendError, DeviceLostError

runtimes: dict[DeviceInfo, Runtime] = {}
started: set[str] = set()  # backends whose drivers have been loaded

# A loop that never reads would otherwise queue work, and the memory it holds, without end.
_MAX_QUEUED_RUNS = 256
_MAX_QUEUED_BYTES = 2**28

_forked = False


def _note_fork() -> None:
    global _forked
    _forked = _forked or bool(started - {"cpu"})
    for runtime in runtimes.values():
        runtime.lock, runtime._entered = threading.RLock(), []  # its holder, if any, did not come along


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def check_process() -> None:
    if _forked:
        raise BackendError(
            "this process was forked after a GPU was opened, and drivers hang in such a child. Start "
            'workers with multiprocessing.get_context("spawn"), or fork before first using Twinshade'
        )


class Buffer(NamedTuple):
    """An array's elements on a device."""

    lease: Lease
    layout: Layout


class Executable(NamedTuple):
    plan: Plan
    loaded: Any


class Runtime:
    """`with runtime:` takes the lock and makes the device current. It nests."""

    def __init__(self, device: Device) -> None:
        started.add(device.info.backend)
        self.device = device
        self.pool = Pool(device)
        self.lock = threading.RLock()
        self.executables: OrderedDict[Graph, Executable] = OrderedDict()
        self._entered: list[tuple[AbstractContextManager[Any] | None, Deferral]] = []
        self._queued_runs = self._queued_bytes = 0

    def __enter__(self) -> None:
        check_process()
        if self.device.lost:
            raise DeviceLostError(
                f"{self.device.info} was lost, and with it this array; compute it again from host data"
            )
        deferral = Deferral()
        try:
            with self.lock:
                current = None if self._entered else self.device.current()
                if current is not None:
                    current.__enter__()
                self.lock.acquire()
                self._entered.append((current, deferral))
        except BaseException:
            deferral.finish()
            raise

    def __exit__(self, *raised: Any) -> None:
        current, deferral = self._entered.pop()
        try:
            if current is not None:
                current.__exit__(*raised)  # which may put one of our errors in place of the driver's
        except DeviceLostError:
            self.device.lost = True
            raise
        finally:
            self.device.lost |= isinstance(raised[1], DeviceLostError)
            self.lock.release()
            deferral.finish()

    def prepare(self, graph: Graph) -> Executable:
        check_process()
        with self.lock:
            found = self.executables.pop(graph, None)
            if found is not None:
                self.executables[graph] = found
                return found
        plan = plan_for(graph, self.device)  # other threads may use the device meanwhile
        with self:
            found = self.executables[graph] = Executable(plan, self.device.load(plan))
            while len(self.executables) > settings.current.plans:
                self.executables.popitem(last=False)
        return found

    def upload(self, data: HostArray) -> Buffer:
        """`data` is C-contiguous, and is copied before this returns."""
        layout, start = Layout.flat(data.size), time.perf_counter()
        with self:
            self.pool.settle(settings.current.pool_bytes)
            lease = self.pool.take(self.device.target.storage(data.dtype, layout.quads))
            self.device.write(lease.block, data.reshape(-1))
            self._queued_bytes += data.nbytes
        self._note("upload", data.nbytes, start)
        return Buffer(lease, layout)

    def download(self, buffer: Buffer, dtype: DType) -> HostArray:
        """The elements in row-major order, in new memory."""
        layout, start = buffer.layout, time.perf_counter()
        with self:
            stored = self.device.read(buffer.lease.block, dtype, layout.size if layout.is_flat else layout.quads * 4)
            self._queued_runs = self._queued_bytes = 0
        data = stored if layout.is_flat else layout.unpack(stored)
        self._note("download", stored.nbytes, start)
        return data

    def _note(self, kind: str, nbytes: int, start: float) -> None:
        for profile in context.current().profiles:
            profile.add_transfer(kind, self.device.info.backend, nbytes, start)

    def run(self, executable: Executable, inputs: Sequence[Any], scalars: Sequence[int]) -> list[Buffer | None]:
        """Queue a plan on the blocks of its inputs, and return its results."""
        plan, profiles = executable.plan, context.current().profiles
        wanted = list(plan.buffers[plan.inputs :])
        with self:
            if self._queued_runs > _MAX_QUEUED_RUNS or self._queued_bytes > _MAX_QUEUED_BYTES:
                self.wait()
            self.pool.settle(settings.current.pool_bytes)
            self.pool.make_room(wanted)
            leases = [self.pool.take(storage) for storage in wanted]
            blocks = (*inputs, *(lease.block for lease in leases))
            start = time.perf_counter()
            seconds = self.device.run(executable.loaded, blocks, scalars, bool(profiles))
            self._queued_runs += 1
        for profile in profiles:
            profile.add_launches(plan, seconds, start)
        return [result and Buffer(leases[result.buffer - plan.inputs], result.layout) for result in plan.results]

    def wait(self) -> None:
        with self:
            self.device.wait()
            self._queued_runs = self._queued_bytes = 0

    def empty_pool(self) -> None:
        with self:
            self.pool.settle(0)
            self.pool.spared.clear()
