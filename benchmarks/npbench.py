"""NPBench's kernels with only their import changed, beside NumPy and CuPy.

TWINSHADE_NPBENCH names a checkout of https://github.com/spcl/npbench. TWINSHADE_NPBENCH_SIZE is its preset, M if unset.
"""

import builtins
import copy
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

from .measuring import Row, Unavailable, chosen, each, geometric_mean, need, use

# Those whose Python loops go over elements, or over rows and columns one at a time.
LOOPING = """
adi azimint_naive cholesky conv2d_bias correlation covariance crc16 deriche durbin go_fast gramschmidt lenet lu ludcmp
nussinov resnet scattering_self_energies seidel_2d spmv symm syr2k syrk trisolv trmm
"""
_NUDGES = 3  # runs of NumPy on inputs that were moved by one ulp
_MOST_SENSITIVITIES = 10  # an error past so many times what those runs show is a fault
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

    def nudged(self, seed: int) -> "Kernel":
        """With every input of 64 bits that is not 0 moved by one ulp, up or down at random."""
        other, rng = copy.copy(self), np.random.default_rng(seed)
        other._data = self._data | {
            name: x + np.spacing(x) * (x != 0) * rng.choice([-1, 1], np.shape(x))
            for name, x in self._data.items()
            if np.result_type(x) == np.float64
        }
        return other

    def check(self, ours: list[Any], theirs: list[Any]) -> list[Row]:
        """An error is at most 1e-9 of the norm in 64 bits, and NPBench's own bound in 32, or else it gets a row.

        That sets it beside NumPy's own sensitivity, which must account for it. A result that is all 0 has no norm,
        so it borrows the least of the others', and gets a row too.
        """
        ours, theirs = list(map(np.asarray, ours)), list(map(np.asarray, theirs))
        assert [(x.shape, x.dtype) for x in ours] == [(x.shape, x.dtype) for x in theirs], self.name
        bound = 1e-5 if any(x.dtype in (np.float32, np.complex64) for x in theirs) else 1e-9
        norms = [_norm(x) if x.dtype.kind in "fc" else 0 for x in theirs]
        rows: list[Row] = []
        others: list[list[Any]] = []
        for number, (got, expected) in enumerate(zip(ours, theirs, strict=True)):
            if np.array_equal(got, expected, equal_nan=True):
                continue
            assert expected.dtype.kind in "fc", self.name
            norm = norms[number] or min(filter(None, norms), default=1)
            if (error := _norm(got - expected) / norm) <= bound and norms[number]:
                continue
            others = others or [self.nudged(seed).run(np)[0] for seed in range(_NUDGES)]
            own = max(_norm(other[number] - expected) for other in others) / norm
            work = f"{self.name}, error in result {number}"
            assert error <= max(bound, _MOST_SENSITIVITIES * own), f"{work}: {error:.1e}; NumPy's own moves {own:.1e}"
            rows.append(Row(work, error, "NumPy, inputs moved by one ulp", own, unit="of the norm"))
        return rows

    def timed(self, xp: ModuleType, wait: Callable[[Any], object] = id) -> tuple[list[Any], float]:
        results, first = self.run(xp, wait)
        return results, first if first > _SLOW_SECONDS * 1e3 else statistics.median(
            self.run(xp, wait)[1] for _ in "123"
        )


def _norm(x: Any) -> float:
    return float(np.linalg.norm(np.ravel(x).astype(np.complex128)))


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
        yield from kernel.check(ours, expected)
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
