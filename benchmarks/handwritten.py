"""Generated matrix products beside the hand-written programs of the reference material's probes."""

import operator
import re
import subprocess
import sys
from collections.abc import Iterator

import twinshade as ts

from .measuring import Row, Unavailable, check, normal, our_ms, reference_file, use


def _probe_ms(backend: str, size: int) -> dict[str, float]:
    """The time of each of a probe's programs. A probe takes the first device that it finds."""
    script = reference_file(f"probes/{backend}.py")
    printed = subprocess.run([sys.executable, script, str(size)], capture_output=True, text=True, check=True).stdout
    rates = re.findall(r"^matmul \d+ (.*): ([\d.]+) GFLOP/s", printed, re.MULTILINE)
    return {name: 2 * size**3 / float(rate) / 1e6 for name, rate in rates}


def _our_ms(size: int) -> float:
    a, b = normal(size, size), normal(size, size)[::-1]
    check(ts.matmul(a, b), a @ b, "matmul")
    return our_ms(operator.matmul, ts.asarray(a), ts.asarray(b), calls=3)


def webgl_hardware() -> Iterator[Row]:
    with use("webgl", hardware=True):
        theirs = _probe_ms("webgl", 2048)["2x2 texels, one target"]
        yield Row("WebGL matmul 2048³", _our_ms(2048), "hand-written, 2×2 texels", theirs, 1.2)


def software() -> Iterator[Row]:
    if any(device.hardware for device in ts.devices()):
        raise Unavailable("needs a machine whose only drivers are software ones")
    for backend in ("webgpu", "webgl"):
        with use(backend):
            theirs = min(_probe_ms(backend, 512).values())
            yield Row(f"{backend} matmul 512³, software", _our_ms(512), "best hand-written", theirs, 0.85)
