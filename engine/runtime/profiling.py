"""Where the time goes: every launch, and every transfer between host and device."""

import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from twinshade.runtime.scopes import scoped
from twinshade.shared.contract.plan import Plan

__all__ = ["profile"]


@dataclass(frozen=True)
class TimedLaunch:
    """`seconds` is time on the device. `start` counts from the beginning of the profile."""

    ops: tuple[str, ...]
    schedule: str
    backend: str
    start: float
    seconds: float
    source: str = field(repr=False)


@dataclass(frozen=True)
class Transfer:
    """An "upload" or a "download", timed on the host. Every step that runs on the host shows as these."""

    kind: str
    backend: str
    nbytes: int
    start: float
    seconds: float


class Profile:
    """What ran inside a `profile` block. Print it for a table."""

    def __init__(self) -> None:
        self.launches: list[TimedLaunch] = []
        self.transfers: list[Transfer] = []
        self._origin = time.perf_counter()

    def add_launches(self, plan: Plan, seconds: Sequence[float], start: float) -> None:
        start -= self._origin
        for launch, taken in zip(plan.launches, seconds, strict=True):
            self.launches.append(TimedLaunch(launch.ops, launch.schedule, plan.backend, start, taken, launch.source))
            start += taken

    def add_transfer(self, kind: str, backend: str, nbytes: int, start: float) -> None:
        self.transfers.append(Transfer(kind, backend, nbytes, start - self._origin, time.perf_counter() - start))

    def __str__(self) -> str:
        total = sum(launch.seconds for launch in self.launches)
        lines = [f"{'#':>4} {'ms':>9} {'share':>6}  {'backend':8}{'schedule':34}ops"]
        for number, launch in enumerate(self.launches):
            lines.append(
                f"{number:4} {launch.seconds * 1e3:9.3f} {launch.seconds / (total or 1):6.1%}  "
                f"{launch.backend:8}{launch.schedule:33} {', '.join(launch.ops)}"
            )
        lines.append(f"{len(self.launches)} launches: {total * 1e3:.3f} ms on the device")
        for kind in dict.fromkeys(["upload", "download", *(transfer.kind for transfer in self.transfers)]):
            if found := [transfer for transfer in self.transfers if transfer.kind == kind]:
                nbytes, seconds = sum(t.nbytes for t in found), sum(t.seconds for t in found)
                lines.append(f"{len(found)} {kind}s: {nbytes:,} bytes, {seconds * 1e3:.3f} ms on the host")
        return "\n".join(lines)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a Chrome trace, which Perfetto and chrome://tracing open."""
        rows: list[tuple[str, TimedLaunch | Transfer, int, dict[str, str]]]
        rows = [(", ".join(x.ops), x, 1, {"schedule": x.schedule}) for x in self.launches]
        rows += [(x.kind, x, 0, {"bytes": str(x.nbytes)}) for x in self.transfers]
        events = [
            {"name": name, "cat": x.backend, "ph": "X", "ts": x.start * 1e6, "dur": x.seconds * 1e6}
            | {"pid": 0, "tid": track, "args": details}
            for name, x, track, details in rows
        ]
        Path(path).write_text(json.dumps({"traceEvents": events}), encoding="utf-8")


active: ContextVar[tuple[Profile, ...]] = ContextVar("twinshade profiles", default=())


@contextmanager
def profile() -> Iterator[Profile]:
    """Time the launches and transfers inside a `with` block. Arrays are lazy, so read them inside it.

    >>> with ts.profile() as p:
    ...     result = np.asarray(ts.asarray([1.0, 2.0]) * 2 + 1)
    >>> [launch.ops for launch in p.launches]
    [('multiply', 'add')]
    """
    record = Profile()
    with scoped(active, (*active.get(), record)):
        yield record
