"""Seeing device memory, and giving it back."""

import weakref
from dataclasses import dataclass
from typing import Protocol

from twinshade.runtime import settings
from twinshade.runtime.runtime import Runtime, runtimes

__all__ = ["clear_caches", "memory"]


class Tracer(Protocol):
    def forget(self) -> None: ...


tracers: "weakref.WeakSet[Tracer]" = weakref.WeakSet()  # whatever keeps traces, and with them plans and constants


def forget_traces() -> None:
    for tracer in list(tracers):
        tracer.forget()


@dataclass(frozen=True)
class Memory:
    """Bytes on all open devices: held by arrays, idle in pools, and the most of both since caches were cleared."""

    live_bytes: int
    pooled_bytes: int
    peak_bytes: int


def _open_runtimes() -> list[Runtime]:
    return [runtime for runtime in list(runtimes.values()) if not runtime.device.lost]


def memory() -> Memory:
    """Device memory in use now. An array's memory is freed when Python drops its last reference.

    >>> ts.memory().live_bytes >= 0
    True
    """
    live = pooled = peak = 0
    for runtime in _open_runtimes():
        with runtime:
            pool = runtime.pool
            pool.settle(settings.current.pool_bytes)
            live += pool.total_bytes - pool.idle_bytes
            pooled += pool.idle_bytes
            peak += pool.peak_bytes
    return Memory(live, pooled, peak)


def clear_caches() -> None:
    """Empty the pools, and forget every trace, plan and compiled program. Arrays stay as they are.

    >>> ts.clear_caches()
    >>> ts.memory().pooled_bytes
    0
    """
    forget_traces()
    for runtime in _open_runtimes():
        with runtime:
            runtime.forget()
            runtime.pool.peak_bytes = runtime.pool.total_bytes
