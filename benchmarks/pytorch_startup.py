"""From a PyTorch module to its first result, in a new process with empty caches, with PyTorch's tracing apart."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from twinshade import backends

from .measuring import Row, need, use
from .pytorch import compiled, imported
from .startup import fresh_starts
from .workloads import NAMES, Workload, small_architecture


def first_results() -> Iterator[Row]:
    need("torchvision"), need("transformers")
    with use("webgpu", hardware=True):
        for name in NAMES:
            for door in ("from_torch", "torch.compile"):
                ours, tracing = map(float, fresh_starts(__name__, [name, door], 1)[0].split())
                yield Row(f"{name}, {door}, first result after tracing", ours, "PyTorch's tracing", tracing)


def _time_calls(owner: Any, name: str, times: list[float]) -> None:
    plain = getattr(owner, name)

    def timed(*args: Any, **kwargs: Any) -> Any:
        start = time.perf_counter()
        result = plain(*args, **kwargs)
        times.append((time.perf_counter() - start) * 1e3)
        return result

    setattr(owner, name, timed)


def _one_start(name: str, door: str) -> tuple[float, float]:
    """Our share and PyTorch's. In one door we call PyTorch's tracer, and in the other it calls us."""
    torch, work = need("torch"), Workload(small_architecture(name, 1), Path())
    module, x, inner = work.module(), work.x, []
    graph = need("twinshade.importers.pytorch.compiled").CompiledGraph
    if door == "from_torch":
        calls = (torch.export, "export"), (torch.export.ExportedProgram, "run_decompositions")
    else:
        calls = (graph, "__init__"), (graph, "__call__")
    for owner, method in calls:
        _time_calls(owner, method, inner)
    backends.get("webgpu").list_devices()
    start = time.perf_counter()
    with torch.no_grad():
        (imported if door == "from_torch" else compiled)(module, x)()
    outer = (time.perf_counter() - start) * 1e3 - sum(inner)
    return (outer, sum(inner)) if door == "from_torch" else (sum(inner), outer)


if __name__ == "__main__":
    print(*_one_start(*sys.argv[1:]))
