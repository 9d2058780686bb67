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
from pathlib import Path

import numpy as np

import twinshade as ts
from twinshade import backends

from .measuring import ROOT, Row, use
from .workloads import NAMES, plain_peer, provider, workload

CACHES = ("TWINSHADE_CACHE", "XDG_CACHE_HOME", "__GL_SHADER_DISK_CACHE_PATH", "MESA_SHADER_CACHE_DIR")


def _two_starts_ms(side: str, model: Path, x: np.ndarray) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "x.npy"), x)
        command = [sys.executable, "-m", __name__, side, str(model), str(Path(folder, "x.npy"))]
        environment = os.environ | dict.fromkeys(CACHES, folder) | {"TWINSHADE_BACKEND": "webgpu"}
        return [float(subprocess.check_output(command, env=environment, cwd=ROOT).split()[-1]) for _ in range(2)]


def first_result() -> Iterator[Row]:
    with use("webgpu", hardware=True):
        provider()
    for work in (workload(name, 1) for name in NAMES):
        ours, theirs = (_two_starts_ms(side, work.path, work.x) for side in ("ours", "theirs"))
        for start, (name, target) in enumerate((("empty caches", 0.5), ("later start", 1.0))):
            yield Row(f"{work.name}, first result, {name}", ours[start], "ONNX Runtime WebGPU", theirs[start], target)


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
