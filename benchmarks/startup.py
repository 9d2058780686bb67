"""From opening a model's file to its first result, in a new process for each measurement.

Imports and the listing of adapters come before the clock for both sides; opening the device comes
after. The first start has empty caches, the driver's included, and the later one has what it left.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import twinshade as ts
from twinshade import backends

from .architectures import ARCHITECTURES
from .measuring import CACHES, ROOT, Row, chosen, each, use
from .workloads import NAMES, Workload, architectures, plain_peer, provider, workload


def fresh_starts(module: str, arguments: list[str], count: int) -> list[bytes]:
    """The last line that a module prints, when run so many times with caches that start empty."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", module, *arguments]
        environment = os.environ | dict.fromkeys(CACHES, folder) | {"TWINSHADE_BACKEND": "webgpu"}
        return [subprocess.check_output(command, env=environment, cwd=ROOT).splitlines()[-1] for _ in range(count)]


def _starts_ms(side: str, work: Workload, count: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        np.save(x := Path(folder, "x.npy"), work.x)
        return list(map(float, fresh_starts(__name__, [side, str(work.path), str(x)], count)))


def _starts(work: Workload, titles: tuple[str, ...]) -> Iterator[Row]:
    ours, theirs = (_starts_ms(side, work, len(titles)) for side in ("ours", "theirs"))
    for title, our_ms, their_ms in zip(titles, ours, theirs, strict=True):
        yield Row(f"{work.marked_name}, first result, {title}", our_ms, "ONNX Runtime WebGPU", their_ms, 1.0)


def first_result() -> Iterator[Row]:
    with use("webgpu", hardware=True):
        provider()
    for name in NAMES:
        yield from _starts(workload(name, 1), ("empty caches", "later start"))


def first_result_of_architectures(*names: str) -> Iterator[Row]:
    with use("webgpu", hardware=True):
        provider()
    yield from each(partial(_starts, titles=("empty caches",)), architectures(chosen(ARCHITECTURES, names)))


def _one_start(side: str, model: Path, x: np.ndarray) -> float:
    if side == "ours":
        backends.get("webgpu").list_devices()
    else:
        provider()
    start = time.perf_counter()
    if side == "ours":
        ts.load(model).run({"x": x})
    else:
        plain_peer(model)(x)
    return (time.perf_counter() - start) * 1e3


if __name__ == "__main__":
    print(_one_start(sys.argv[1], Path(sys.argv[2]), np.load(sys.argv[3])))
