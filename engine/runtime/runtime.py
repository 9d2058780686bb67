"""One open device as the engine uses it: its lock, its pool and its cached plans."""

from __future__ import annotations

import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, NamedTuple

from twinshade.compiler import Graph
from twinshade.runtime import profiling, settings
from twinshade.runtime.disk_cache import plan_for
from twinshade.runtime.interrupts import Deferral
from twinshade.runtime.pool import Lease, Pool
from twinshade.runtime.winners import Winners
from twinshade.shared.contract.device import Device, DeviceInfo
from twinshade.shared.contract.layout import Layout
from twinshade.shared.contract.plan import Plan, Repeat, Storage
from twinshade.shared.dtypes import BOOL, INT32, DType, HostArray, as_stored, exact
from twinshade.shared.errors import BackendError, DeviceLostError

runtimes: dict[DeviceInfo, Runtime] = {}
started: set[str] = set()  # backends whose drivers have been loaded

_PATIENCE = 16  # runs and uploads for which an idle block is kept: more than one step of a training loop has
# A loop that never reads would otherwise queue work, and the memory it holds, without end.
_MAX_QUEUED_RUNS = 1024
_MAX_QUEUED_BYTES = 2**28

_forked = False


def _note_fork() -> None:
    global _forked
    _forked = _forked or bool(started - {"cpu"})
    for runtime in runtimes.values():
        runtime.lock = threading.RLock()  # its holder, if any, did not come along
        runtime._entered, runtime._owner = [], None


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
    """A plan, with what the device has loaded for each stretch of launches between the ends of loops."""

    plan: Plan
    stretches: dict[tuple[int, int], Any]
    wanted: list[Storage]  # the buffers that a run takes from the pool


Results = list[Buffer | None]


def _stretches(first: int, end: int, loops: Sequence[Repeat]) -> Iterator[tuple[int, int]]:
    for loop in loops:
        yield first, loop.first
        yield from _stretches(loop.first, loop.end, loop.inner)
        first = loop.end
    yield first, end


def _part(plan: Plan, first: int, end: int) -> Plan:
    return replace(plan, launches=plan.launches[first:end], loops=())


class _Debt(NamedTuple):
    plan: Plan
    leases: list[Lease]
    words: list[int]


def _owe(plan: Plan, done: int, leases: list[Lease], words: list[int]) -> None:
    debt = _Debt(_part(plan, done, len(plan.launches)), leases, words)
    unfinished = {number for launch in debt.plan.launches for number in launch.writes}
    for number, lease in enumerate(leases):
        lease.debt = debt if number in unfinished else None


class Runtime:
    """`with runtime:` takes the lock and makes the device current. It nests."""

    plans_made = 0  # for all devices

    def __init__(self, device: Device) -> None:
        started.add(device.info.backend)
        self.device = device
        self.pool = Pool(device)
        self.winners = Winners(device.info)
        self.lock = threading.RLock()
        self.executables: OrderedDict[Graph, Executable] = OrderedDict()
        self.families: OrderedDict[Hashable, Any] = OrderedDict()  # of graphs that differ only in their sizes
        self.decisions: OrderedDict[Hashable, Any] = OrderedDict()  # what runs of like graphs store and overwrite
        self._entered: list[tuple[AbstractContextManager[Any], Deferral] | None] = []
        self._owner: int | None = None  # the thread that has entered
        self._queued_runs = self._queued_bytes = 0

    def __enter__(self) -> None:
        check_process()
        if self.device.lost:
            raise DeviceLostError(
                f"{self.device.info} was lost, and with it this array; compute it again from host data"
            )
        if self._owner == (thread := threading.get_ident()):
            self._entered.append(None)
            return
        deferral = Deferral()
        try:
            with self.lock:
                current = self.device.current()
                current.__enter__()
                self.lock.acquire()
                self._entered.append((current, deferral))
                self._owner = thread
        except BaseException:
            deferral.finish()
            raise

    def __exit__(self, *raised: Any) -> None:
        self.device.lost |= isinstance(raised[1], DeviceLostError)
        outermost = self._entered.pop()
        if outermost is None:
            return
        current, deferral = outermost
        try:
            current.__exit__(*raised)  # which may put one of our errors in place of the driver's
        except DeviceLostError:
            self.device.lost = True
            raise
        finally:
            self._owner = None
            self.lock.release()
            deferral.finish()

    def cached(self, graph: Graph) -> Executable | None:
        check_process()
        with self.lock:
            found = self.executables.get(graph)
            if found is not None:
                self.executables.move_to_end(graph)
            return found

    def prepare(self, graph: Graph, meanwhile: Callable[[], object] = lambda: None) -> Executable:
        """`meanwhile` is called while the programs of a new plan compile."""
        if (found := self.cached(graph)) is not None:
            return found
        plan = plan_for(graph, self.device, self.winners)  # others may use the device while it plans
        Runtime.plans_made += 1
        meanwhile()
        found = self.load(plan)
        with self:
            self.executables[graph] = found
            while len(self.executables) > settings.current.plans:
                self.executables.popitem(last=False)
        return found

    def load(self, plan: Plan) -> Executable:
        for launch in plan.launches if plan.loops else ():
            self.device.expect(launch.source)
        with self:
            spans = (span for span in _stretches(0, len(plan.launches), plan.loops) if span[0] < span[1])
            loaded = {span: self.device.load(_part(plan, *span)) for span in spans}
        return Executable(plan, loaded, list(plan.buffers[plan.inputs :]))

    def upload(self, data: HostArray, room: int = 0) -> Buffer:
        """`data` is C-contiguous, and is copied before this returns, to a block of at least `room` elements."""
        layout, start = Layout.flat(max(data.size, room)), time.perf_counter()
        with self:
            self.pool.settle(settings.current.pool_bytes, _PATIENCE)
            lease = self.pool.take(self.device.target.storage(dtype := exact(data.dtype), layout.quads))
            self.device.write(lease.block, data.reshape(-1).view(as_stored(dtype, 0)[0]))
            self._queued_bytes += data.nbytes
        self._note("upload", data.nbytes, start)
        return Buffer(lease, layout)

    def download(self, buffer: Buffer, dtype: DType, count: int) -> HostArray:
        """The first elements in row-major order, in new memory."""
        layout, start = buffer.layout.first(count), time.perf_counter()
        with self:
            self.complete(buffer.lease)
            wanted = as_stored(dtype, layout.size if layout.is_flat else layout.quads * 4)
            stored = self.device.read(buffer.lease.block, *wanted).view(dtype)
            self._queued_runs = self._queued_bytes = 0
        data = stored if layout.is_flat else layout.unpack(stored)[:count]
        self._note("download", stored.nbytes, start)
        return data

    def _note(self, kind: str, nbytes: int, start: float) -> None:
        for profile in profiling.active.get():
            profile.add_transfer(kind, self.device.info.backend, nbytes, start)

    def run(
        self,
        executable: Executable,
        inputs: Sequence[Lease],
        scalars: Sequence[int],
        lengths: Sequence[int] = (),
        commit: Callable[[Results], None] | None = None,
    ) -> Results:
        """Queue a plan on its inputs, and return its results.

        A run that overwrites arrays cannot be repeated. It gets a `commit`, which is called once any launch is sure
        to take place. If the run then fails, its other launches wait until one of their results is used.
        """
        plan, wanted = executable.plan, executable.wanted
        words = [*scalars, *(0 if x is None else x.at(lengths) & 0xFFFFFFFF for x in plan.derived)]
        with self:
            self.pool.settle(settings.current.pool_bytes, _PATIENCE)
            self.pool.make_room(wanted)
            leases = [*inputs, *map(self.pool.take, wanted)]
            self.device.progress = 0
            try:
                self._repeat(executable, 0, len(plan.launches), plan.loops, leases, words)
            except BaseException:
                if commit is None or not self.device.progress:
                    raise
                _owe(plan, self.device.progress, leases, words)
                commit([result and Buffer(leases[result.buffer], result.layout) for result in plan.results])
                raise
            results = [result and Buffer(leases[result.buffer], result.layout) for result in plan.results]
            if commit is not None:
                commit(results)
        return results

    def _repeat(
        self,
        executable: Executable,
        first: int,
        end: int,
        loops: Sequence[Repeat],
        leases: list[Lease],
        words: list[int],
    ) -> None:
        for loop in loops:
            self._launch(executable, first, loop.first, leases, words)
            if loop.count is not None:
                count = (words[loop.count] ^ 2**31) - 2**31
            else:
                count = self._read_back(leases, loop.stored_count, INT32)
            for words[loop.counter] in range(count):
                if loop.condition is not None and not self._read_back(leases, loop.condition, BOOL):
                    break
                self._repeat(executable, loop.first, loop.end, loop.inner, leases, words)
                for a, b in loop.swaps:
                    leases[a], leases[b] = leases[b], leases[a]
                self._allow_interrupt()
            first = loop.end
        self._launch(executable, first, end, leases, words)

    def _launch(self, executable: Executable, first: int, end: int, leases: list[Lease], words: list[int]) -> None:
        if first == end:
            return
        if self._queued_runs > _MAX_QUEUED_RUNS or self._queued_bytes > _MAX_QUEUED_BYTES:
            self.wait()
        profiles, blocks = profiling.active.get(), tuple([lease.block for lease in leases])
        start = time.perf_counter()
        seconds = self.device.run(executable.stretches[first, end], blocks, words.copy(), bool(profiles))
        self._queued_runs += 1
        for profile in profiles:
            profile.add_launches(_part(executable.plan, first, end), seconds, start)

    def _read_back(self, leases: Sequence[Lease], number: int | None, dtype: DType) -> int:
        assert number is not None
        return int(self.download(Buffer(leases[number], Layout.flat(1)), dtype, 1)[0])

    def _allow_interrupt(self) -> None:
        """A loop may be endless, so Ctrl-C waits only for the end of a trip."""
        assert self._entered[0] is not None
        self._entered[0][1].deliver()

    def complete(self, lease: Lease) -> None:
        """Make the launches that a failed run still owes to a block."""
        with self:
            if (debt := lease.debt) is not None:
                self.device.progress = 0
                try:
                    self.device.run(self.device.load(debt.plan), tuple(x.block for x in debt.leases), debt.words, False)
                finally:
                    _owe(debt.plan, self.device.progress, debt.leases, debt.words)

    def forget(self) -> None:
        """Drop every plan and program, and what is idle in the pool."""
        with self:
            self.executables.clear()
            self.families.clear()
            self.decisions.clear()
            self.device.forget_programs()
            self.empty_pool()

    def wait(self) -> None:
        with self:
            self.device.wait()
            self._queued_runs = self._queued_bytes = 0

    def empty_pool(self) -> None:
        with self:
            self.pool.settle(0)
            self.pool.spared.clear()
