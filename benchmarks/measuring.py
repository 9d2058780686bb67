"""What every suite shares: timing, the rows that it reports, and the peers that it may lack."""

import importlib
import os
import statistics
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

import twinshade as ts

ROOT = Path(__file__).resolve().parent.parent
CACHES = ("TWINSHADE_CACHE", "XDG_CACHE_HOME", "__GL_SHADER_DISK_CACHE_PATH", "MESA_SHADER_CACHE_DIR")
WARM_UP_SECONDS = 0.2
T = TypeVar("T")


class Row(NamedTuple):
    """`ratio` above 1 means that we are ahead. It should be at least `target`, where there is one."""

    work: str
    ours: float
    peer: str
    theirs: float
    target: float | None = None
    unit: str = "ms"

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


class Unavailable(Exception):
    """This machine cannot make a comparison. The message says what it lacks."""


def geometric_mean(work: str, rows: list[Row], target: float) -> Row:
    """Of rows that share a peer."""
    ours, theirs = statistics.geometric_mean(r.ours for r in rows), statistics.geometric_mean(r.theirs for r in rows)
    return Row(work, ours, rows[0].peer, theirs, target)


def chosen(table: Mapping[str, T], names: Iterable[str]) -> dict[str, T]:
    """The entries that the command line names, or all if it names none."""
    if unknown := set(names) - set(table):
        raise ValueError(f"unknown names {sorted(unknown)}; choose from {', '.join(table)}")
    return {name: table[name] for name in names or table}


def each(measure: Callable[[T], Iterator[Row]], cases: Mapping[str, T]) -> Iterator[Row]:
    """The rows of every case. One that fails is reported last, so that it does not cost the others their turn."""
    failed = []
    for name, case in cases.items():
        try:
            yield from measure(case)
        except Unavailable:
            raise
        except Exception:
            traceback.print_exc()
            failed.append(name)
        ts.clear_caches()
    if failed:
        raise RuntimeError(f"could not measure {', '.join(failed)}")


def median_ms(work: Callable[[], object], runs: int = 15, seconds: float = 5.0) -> float:
    """After a first call and a warm-up, in which an idle GPU raises its clocks. Slow work is timed thrice."""
    work()
    warm = time.perf_counter() + WARM_UP_SECONDS
    while time.perf_counter() < warm:
        work()
    times: list[float] = []
    while len(times) < runs and (len(times) < 3 or sum(times) < seconds):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def queued_ms(work: Callable[[], Any], wait: Callable[[Any], object], calls: int) -> float:
    """The time of one call among `calls` that are queued together and waited for once."""

    def batch() -> None:
        for _ in range(calls - 1):
            work()
        wait(work())

    return median_ms(batch, runs=7) / calls


def our_ms(fn: Callable[..., Any], *arrays: ts.Array, calls: int = 40) -> float:
    """A jitted function with its data on the device."""
    jitted = ts.jit(fn)
    return queued_ms(lambda: jitted(*arrays), lambda result: ts.compute(result, wait=True), calls)


def device_ms(fn: Callable[..., Any], *arrays: ts.Array) -> float:
    """A jitted function's launches by the device's timestamps, which leaves out the host's part of a call."""
    jitted = ts.jit(fn)
    median_ms(lambda: ts.compute(jitted(*arrays), wait=True))
    with ts.profile() as profile:
        for _ in range(20):
            jitted(*arrays)
    return sum(launch.seconds for launch in profile.launches) / 20 * 1e3


def torch_ms(fn: Callable[..., Any], *tensors: Any, calls: int = 40) -> float:
    return queued_ms(lambda: fn(*tensors), lambda _: cuda_torch().cuda.synchronize(), calls)


def check(ours: Any, theirs: Any, work: str, tolerance: float = 1e-4) -> float:
    """The error relative to the peer's norm. A benchmark whose answer is wrong does not count."""
    theirs = np.asarray(theirs.cpu() if hasattr(theirs, "cpu") else theirs, np.complex128).ravel()
    error = float(np.linalg.norm(np.asarray(ours).ravel() - theirs) / np.linalg.norm(theirs))
    if not error <= tolerance:
        raise AssertionError(f"{work}: our result is {error:.1e} away from the peer's")
    return error


def need(module: str, package: str | None = None) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise Unavailable(f"needs `pip install {package or module}`") from None


def cuda_torch() -> Any:
    torch = need("torch")
    if not torch.cuda.is_available():
        raise Unavailable("needs PyTorch with a CUDA GPU")
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    return torch


def use(backend: str, hardware: bool | None = None) -> Any:
    """A `with` block on a backend, which must be hardware or software if that is given."""
    found = [d for d in ts.devices() if d.backend == backend and hardware in (None, d.hardware)]
    if not found:
        kind = {True: "hardware ", False: "software ", None: ""}[hardware]
        raise Unavailable(f"needs a {kind}{backend} device")
    return ts.use_backend(backend, found[0].index)


def reference_file(name: str) -> Path:
    path = Path(os.environ.get("TWINSHADE_REFERENCE", ROOT.parent / "shared"), name)
    if not path.exists():
        raise Unavailable(f"needs the reference material's {name} beside the checkout")
    return path


def normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)
