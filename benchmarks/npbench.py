"""NPBench's kernels with only their import changed, beside NumPy and CuPy.

TWINSHADE_NPBENCH names a checkout of https://github.com/spcl/npbench. TWINSHADE_NPBENCH_SIZE is its preset, M if unset.
"""

import builtins
import json
import os
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

import twinshade as ts
import twinshade.numpy as tn

from .measuring import Row, Unavailable, check, chosen, each, geometric_mean, need, use

# Those whose Python loops go over elements, or over rows and columns one at a time.
LOOPING = """
adi azimint_naive cholesky conv2d_bias correlation covariance crc16 deriche durbin go_fast gramschmidt lenet lu ludcmp
nussinov resnet scattering_self_energies seidel_2d spmv symm syr2k syrk trisolv trmm
"""
# Its orbits are chaotic: NumPy's own results move by up to 3e-8 when the first positions move by one ulp.
_BOUNDS = {"nbody": 1e-7}
_SLOW_SECONDS = 20  # a kernel whose first run takes longer is timed by that run


def checkout() -> Path:
    if not (path := os.environ.get("TWINSHADE_NPBENCH")):
        raise Unavailable("needs TWINSHADE_NPBENCH, the path of a checkout of spcl/npbench")
    return Path(path)


class Kernel:
    def __init__(self, name: str, size: str) -> None:
        self.name = name
        self._info = json.loads((checkout() / "bench_info" / f"{name}.json").read_text(encoding="utf-8"))["benchmark"]
        self._data = dict(self._info["parameters"][size])
        if start := self._info.get("init"):
            made = self._load("", start["func_name"], np)(*(self._data[x] for x in start["input_args"]))
            self._data |= zip(start["output_args"], made if len(start["output_args"]) > 1 else [made], strict=True)

    def _load(self, suffix: str, function: str, xp: ModuleType) -> Callable[..., Any]:
        def changed_import(name: str, *rest: Any) -> ModuleType:
            return xp if name == "numpy" else builtins.__import__(name, *rest)

        path = (
            checkout() / "npbench/benchmarks" / self._info["relative_path"] / f"{self._info['module_name']}{suffix}.py"
        )
        names: dict[str, Any] = {"__builtins__": vars(builtins) | {"__import__": changed_import}}
        exec(compile(path.read_bytes(), path, "exec"), names)
        return names[function]

    def run(self, xp: ModuleType, wait: Callable[[Any], object] = id) -> tuple[list[Any], float]:
        """What it returns and the arrays that it was given, and its milliseconds once those are on the device."""
        function = self._load("_numpy", self._info["func_name"], xp)
        arrays = {x: xp.array(self._data[x]) for x in self._info["array_args"]}
        wait([x.sum() for x in arrays.values()])
        start = time.perf_counter()
        returned = function(*((self._data | arrays)[x] for x in self._info["input_args"]))
        results = [
            *(returned if isinstance(returned, tuple) else [returned] * (returned is not None)),
            *arrays.values(),
        ]
        wait(results)
        return results, (time.perf_counter() - start) * 1e3

    def check(self, ours: list[Any], theirs: list[Any]) -> float:
        """The greatest error relative to a result's norm: at most 1e-9 in 64 bits, and NPBench's own bound in 32."""
        errors = [0.0]
        is_single = any(x.dtype in (np.float32, np.complex64) for x in map(np.asarray, theirs))
        for got, expected in zip(map(np.asarray, ours), map(np.asarray, theirs), strict=True):
            assert (got.shape, got.dtype) == (expected.shape, expected.dtype), self.name
            if not np.array_equal(got, expected, equal_nan=True):
                assert expected.dtype.kind in "fc", self.name
                errors.append(check(got, expected, self.name, 1e-5 if is_single else _BOUNDS.get(self.name, 1e-9)))
        return max(errors)

    def timed(self, xp: ModuleType, wait: Callable[[Any], object] = id) -> tuple[list[Any], float]:
        results, first = self.run(xp, wait)
        return results, first if first > _SLOW_SECONDS * 1e3 else statistics.median(
            self.run(xp, wait)[1] for _ in "123"
        )


def names() -> list[str]:
    return sorted(path.stem for path in (checkout() / "bench_info").glob("*.json"))


def _wait(results: Any) -> None:
    ts.compute(results, wait=True)


def beside_numpy_and_cupy(*wanted: str) -> Iterator[Row]:
    cases, cupy = chosen({name: name for name in names()}, wanted), need("cupy")
    whole: list[Row] = []

    def measure(name: str) -> Iterator[Row]:
        kernel = Kernel(name, os.environ.get("TWINSHADE_NPBENCH_SIZE", "M"))
        (ours, our_ms), (expected, numpy_ms) = kernel.timed(tn, _wait), kernel.timed(np)
        kernel.check(ours, expected)
        yield Row(name, our_ms, "NumPy", numpy_ms)
        yield (row := Row(name, our_ms, "CuPy", kernel.timed(cupy, lambda _: cupy.cuda.Device().synchronize())[1]))
        if name not in LOOPING.split():
            whole.append(row)

    with use("webgpu", hardware=True):
        try:
            yield from each(measure, cases)
        finally:
            if whole:
                yield geometric_mean(f"NPBench, the {len(whole)} kernels on whole arrays", whole, 1.0)
