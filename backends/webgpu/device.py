"""A wgpu device: buffers, pipelines and bind groups.

No buffer is ever destroyed by hand. wgpu keeps each alive for the work that uses it, whereas
submitting a destroyed one aborts the process.
"""

import os
import weakref
from bisect import bisect
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import wgpu

from twinshade.backends.common.programs import ProgramCache, compile_error
from twinshade.shared.contract.device import Device, DeviceInfo, UniformData
from twinshade.shared.contract.plan import Plan, Storage
from twinshade.shared.dtypes import DType, HostArray
from twinshade.shared.errors import OutOfMemoryError
from twinshade.shared.shapes import option, power_of_two

from . import guards, native
from .adapters import adapters
from .capabilities import Capabilities
from .submissions import Pages, Submissions
from .target import WebGPUTarget
from .transfers import Transfers

_STORAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
_WIDE = {"shader-f64", "shader-int64"}
_OPTIONAL = {"timestamp-query", "shader-f16", "subgroup", *_WIDE}
_MAX_QUERIES = 4096  # in one query set, by the standard
_PAGE_BYTES = 2**15  # for all the pages of one plan's uniforms
_BINDINGS = 64  # sets of blocks kept for one plan. An eager loop meets a new one at each step until it is next cut


def _may_be_native() -> bool:
    setting = os.environ.get("TWINSHADE_64BIT", "").strip().lower() or "native"
    return option("webgpu", "TWINSHADE_64BIT", setting, ("native", "pairs")) == "native"


class Loaded:
    """A plan's pipelines and uniform buffer, and its bind groups for the blocks it has run on."""

    def __init__(self, plan: Plan, pipelines: list[Any], uniforms: UniformData, pages: Pages) -> None:
        self.plan, self.pipelines, self.uniforms, self.pages = plan, pipelines, uniforms, pages
        self.shares = [launch.share for launch in plan.launches]
        self.work = sum(self.shares)
        self.groups: dict[tuple[Any, ...], Any] = {}  # by launch and its blocks
        self.runs: dict[tuple[Any, ...], list[native.Dispatch]] = {}  # by all of the plan's blocks


class WebGPUDevice(Device):
    target: WebGPUTarget

    def __init__(self, info: DeviceInfo, gpu: Any = None) -> None:
        if gpu is None:
            adapter = next(adapter for other, adapter in adapters() if other == info)
            gpu = adapter.request_device_sync(required_features=list(_OPTIONAL & adapter.features))
        self.info, self.gpu, self._is_gl = info, gpu, info.driver.startswith("OpenGL")
        if self._is_gl:
            guards.guard_finalizers()
        limits = gpu.limits
        self.target = WebGPUTarget(
            Capabilities(
                hardware=info.hardware,
                buffer_bytes=limits["max-buffer-size"],
                binding_bytes=power_of_two(limits["max-storage-buffer-binding-size"] + 1) // 2,
                bindings=limits["max-storage-buffers-per-shader-stage"],
                workgroup_bytes=limits["max-compute-workgroup-storage-size"],
                workgroup_threads=limits["max-compute-invocations-per-workgroup"],
                grid_side=min(limits["max-compute-workgroups-per-dimension"], 65535),
                half="shader-f16" in gpu.features,
                wide=_may_be_native() and gpu.features >= _WIDE,
                subgroups="subgroup" in gpu.features,
                loses_nan=not info.hardware,
            )
        )
        # wgpu's own asynchronous compile is synchronous, but it does release the interpreter's lock.
        self._programs = ProgramCache(self._compile, ThreadPoolExecutor(os.cpu_count(), "twinshade-compile"))
        self._layouts: dict[tuple[int, int], tuple[Any, Any]] = {}
        self._loaded: weakref.WeakSet[Loaded] = weakref.WeakSet()
        self._transfers = Transfers(gpu, self._buffer, info.hardware)
        self._marker = self.allocate(Storage(np.dtype("uint32"), 1, 1))
        self._submissions = Submissions(gpu)

    def current(self) -> AbstractContextManager[Any]:
        return guards.through_gl() if self._is_gl else guards.OUR_ERRORS

    def allocate(self, storage: Storage) -> Any:
        return self._buffer(storage.nbytes, _STORAGE)

    def _buffer(self, size: int, usage: int) -> Any:
        try:
            return self.gpu.create_buffer(size=size, usage=usage)
        except wgpu.GPUError as error:
            guards.check_lost(error)
            raise OutOfMemoryError(f"webgpu: no room for {size:,} bytes: {error}") from None

    def free(self, blocks: Sequence[Any]) -> None:
        gone = set(blocks)
        self._submissions.flush()
        for loaded in self._loaded:
            for cache in (loaded.groups, loaded.runs):
                for key in [key for key in cache if not gone.isdisjoint(key)]:
                    del cache[key]

    def write(self, block: Any, data: HostArray) -> None:
        self._submissions.flush()
        self._transfers.write(block, data.view(np.uint8))

    def read(self, block: Any, dtype: DType, count: int) -> HostArray:
        self._submissions.flush()
        return self._transfers.read(block, count * dtype.itemsize).view(dtype)[:count]

    def wait(self) -> None:
        self.read(self._marker, np.dtype("uint32"), 1)

    def expect(self, source: str) -> None:
        self._programs.expect(source)

    def load(self, plan: Plan) -> Loaded:
        pipelines = self._programs.get([launch.source for launch in plan.launches])
        uniforms = UniformData(plan, self.gpu.limits["min-uniform-buffer-offset-alignment"])
        count = max(_PAGE_BYTES // uniforms.words.nbytes, 1) if uniforms.varies and plan.launches else 1
        buffer = self._buffer(count * uniforms.words.nbytes, wgpu.BufferUsage.UNIFORM | wgpu.BufferUsage.COPY_DST)
        loaded = Loaded(plan, pipelines, uniforms, Pages(buffer, count, uniforms.words.size))
        self._loaded.add(loaded)
        return loaded

    def forget_programs(self) -> None:
        self._programs.clear()
        self._transfers.staging.clear()

    def _layout(self, writes: int, reads: int) -> tuple[Any, Any]:
        """The bind group layout and pipeline layout that all programs with so many bindings share."""
        if (writes, reads) not in self._layouts:
            kinds, stage = ["uniform"] + ["storage"] * writes + ["read-only-storage"] * reads, wgpu.ShaderStage.COMPUTE
            entries = [{"binding": n, "visibility": stage, "buffer": {"type": kind}} for n, kind in enumerate(kinds)]
            entries[0]["buffer"] = {"type": "uniform", "has_dynamic_offset": True}
            group = self.gpu.create_bind_group_layout(entries=entries)
            self._layouts.setdefault(
                (writes, reads), (group, self.gpu.create_pipeline_layout(bind_group_layouts=[group]))
            )
        return self._layouts[writes, reads]

    def _compile(self, source: str) -> Any:
        layout = self._layout(source.count("<storage, read_write>"), source.count("<storage, read>"))[1]
        try:
            module = native.shader_module(self.gpu, source)
            return self.gpu.create_compute_pipeline(layout=layout, compute={"module": module, "entry_point": "main"})
        except wgpu.GPUError as error:
            guards.check_lost(error)
            raise compile_error("webgpu", error, source) from None

    def run(self, loaded: Loaded, blocks: tuple[Any, ...], scalars: Sequence[int], timed: bool) -> list[float]:
        self.progress = 0
        loaded.uniforms.refresh(scalars, partial(self._submissions.turn_page, loaded.pages))
        dispatches = loaded.runs.get(blocks)
        if dispatches is None:
            if len(loaded.runs) >= _BINDINGS:
                loaded.runs.clear()
            dispatches = loaded.runs[blocks] = self._bind(loaded, blocks)
        if offset := loaded.pages.offset:
            dispatches = [(pipeline, group, grid, offset) for pipeline, group, grid, _ in dispatches]
        if timed:
            return self._run_timed(dispatches, loaded.shares)
        self._submissions.hold(dispatches, loaded.shares, loaded.work)
        self.progress = len(dispatches)
        self._submissions.submit()
        return []

    def _bind(self, loaded: Loaded, blocks: tuple[Any, ...]) -> list[native.Dispatch]:
        if len(loaded.groups) > _BINDINGS * len(loaded.pipelines):
            loaded.groups.clear()
        dispatches = []
        for number, (launch, pipeline) in enumerate(zip(loaded.plan.launches, loaded.pipelines, strict=True)):
            own = [blocks[n] for n in (*launch.writes, *launch.reads)]
            key = (number, *own)
            if key not in loaded.groups:
                offset, size = loaded.uniforms.spans[number]
                resources = [{"buffer": loaded.pages.buffer, "offset": offset, "size": size}]
                names, window = (*launch.writes, *launch.reads), self.target.capabilities.binding_bytes
                for place, block in enumerate(own):
                    start = names[:place].count(names[place]) * window
                    start *= start < block.size  # a loose input may end before a window that nothing then needs
                    resources.append({"buffer": block, "offset": start, "size": min(block.size - start, window)})
                loaded.groups[key] = self.gpu.create_bind_group(
                    layout=self._layout(len(launch.writes), len(launch.reads))[0],
                    entries=[{"binding": n, "resource": resource} for n, resource in enumerate(resources)],
                )
            dispatches.append((pipeline, loaded.groups[key], launch.grid, 0))
        return dispatches

    def _run_timed(self, dispatches: Sequence[native.Dispatch], shares: Sequence[float]) -> list[float]:
        """Timestamps belong to passes, so here each launch gets a pass of its own."""
        self._submissions.flush()
        seconds: list[float] = []
        while (start := self.progress) < len(dispatches):
            if "timestamp-query" not in self.gpu.features:
                seconds.append(self.clock(partial(native.submit, self.gpu, [dispatches[start]])))
                self.progress += 1
                continue
            fitting = bisect(list(accumulate(shares[start : start + _MAX_QUERIES // 2])), 1)
            batch = dispatches[start : start + max(fitting, 1)]
            count = 2 * len(batch)
            queries = self.gpu.create_query_set(type="timestamp", count=count)
            ticks = self._buffer(8 * count, wgpu.BufferUsage.QUERY_RESOLVE | wgpu.BufferUsage.COPY_SRC)
            encoder = self.gpu.create_command_encoder()
            for n, dispatch in enumerate(batch):
                marks = {"beginning_of_pass_write_index": 2 * n, "end_of_pass_write_index": 2 * n + 1}
                compute_pass = encoder.begin_compute_pass(timestamp_writes={"query_set": queries, **marks})
                native.record(compute_pass, [dispatch])
            encoder.resolve_query_set(queries, 0, count, ticks, 0)
            self.gpu.queue.submit([encoder.finish()])
            self.progress += len(batch)
            times = self.read(ticks, np.dtype("int64"), count)
            seconds += (np.maximum(times[1::2] - times[::2], 0) * native.timestamp_seconds(self.gpu)).tolist()
        return seconds
