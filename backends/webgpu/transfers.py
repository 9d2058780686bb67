"""Moving bytes between host and device, through staging buffers that are kept."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import numpy as np
import wgpu

from twinshade.shared.dtypes import HostArray
from twinshade.shared.shapes import ceil_div, power_of_two, round_up

from . import native

_PIECE = 2**25  # bytes in the largest staging buffer
_PER_THREAD = 2**20  # one thread copies at a fraction of the bus's rate, so a large transfer takes several
_THREADS = min(6, os.cpu_count() or 1)
_USAGES = {
    "READ": wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST,
    "WRITE": wgpu.BufferUsage.MAP_WRITE | wgpu.BufferUsage.COPY_SRC,
}


@cache
def _copiers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_THREADS, "twinshade-copy")


def _copy(target: HostArray, source: HostArray) -> None:
    step = ceil_div(target.size, max(min(target.size // _PER_THREAD, _THREADS), 1))
    futures = []
    try:
        for start in range(step, target.size, step):
            part = target[start : start + step], source[start : start + step]
            try:
                futures.append(_copiers().submit(np.copyto, *part))
            except RuntimeError:  # the interpreter is exiting, and starts no more work on threads
                np.copyto(*part)
        np.copyto(target[:step], source[:step])
    finally:
        for future in futures:  # even on an interrupt, since one side is about to be unmapped
            future.result()


class Transfers:
    def __init__(self, gpu: Any, create_buffer: Callable[[int, int], Any], is_hardware: bool) -> None:
        self._gpu, self._create_buffer = gpu, create_buffer
        self._mapper = native.Mapper(gpu, is_hardware)
        self.staging: dict[str, Any] = {}

    def _take_staging(self, mode: str, nbytes: int) -> Any:
        """It is taken out while in use: if an interrupt leaves it mapped, submitting it would abort."""
        room = min(power_of_two(max(nbytes, 2**16)), _PIECE)
        staging = self.staging.pop(mode, None)
        return staging if staging is not None and staging.size >= room else self._create_buffer(room, _USAGES[mode])

    def write(self, block: Any, data: HostArray) -> None:
        """`data` is bytes."""
        whole = data.size // 4 * 4
        if whole >= 2 * _PER_THREAD:
            staging = self._take_staging("WRITE", whole)
            for start in range(0, whole, staging.size):
                piece = data[start : min(start + staging.size, whole)]
                self._mapper.use(staging, "WRITE", piece.size, partial(_copy, source=piece))
                native.submit(self._gpu, move=(staging, 0, block, start, piece.size))
            self.staging["WRITE"] = staging
        elif whole:
            self._gpu.queue.write_buffer(block, 0, data[:whole])
        if whole < data.size:
            self._gpu.queue.write_buffer(block, whole, data[whole:].tobytes().ljust(4, b"\0"))

    def read(self, block: Any, nbytes: int) -> HostArray:
        """At least `nbytes` bytes."""
        result = np.empty(round_up(nbytes, 4), np.uint8)
        staging = self._take_staging("READ", result.size)
        for start in range(0, result.size, staging.size):
            piece = result[start : start + staging.size]
            native.submit(self._gpu, move=(block, start, staging, 0, piece.size))
            self._mapper.use(staging, "READ", piece.size, partial(_copy, piece))
        self.staging["READ"] = staging
        return result
