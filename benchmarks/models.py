"""Whole models on hardware WebGPU, from NumPy in to NumPy out, from the same ONNX file for both sides."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import twinshade as ts

from .measuring import Row, Unavailable, check, cuda_torch, median_ms, use
from .workloads import NAMES, Workload, captured_peer, plain_peer, provider, workload

BATCHES = (1, 32)


def _ours(work: Workload, precision: str = "float32") -> Callable[[np.ndarray], np.ndarray]:
    model = ts.load(work.path, precision=precision)
    return lambda x: next(iter(model.run({"x": x}).values()))


def _cuda_graph_ms(work: Workload) -> float:
    torch = cuda_torch()
    module, x = work.module.cuda(), torch.tensor(work.x)
    source, graph = x.cuda(), torch.cuda.CUDAGraph()
    with torch.no_grad():
        module(source)
        with torch.cuda.graph(graph):
            result = module(source)
    return median_ms(lambda: (source.copy_(x), graph.replay(), result.cpu()), 31)


def six_workloads() -> Iterator[Row]:
    rows = []
    with use("webgpu", hardware=True):
        provider()
        for work in (workload(name, batch) for batch in BATCHES for name in NAMES):
            ours, plain = _ours(work), plain_peer(work.path)
            wanted = plain(work.x)
            captured = captured_peer(work.path, work.x, wanted)
            for run in (ours, captured):
                check(run(work.x), wanted, work.name, 1e-3)
            our_ms, plain_ms, captured_ms = (median_ms(partial(run, work.x), 31) for run in (ours, plain, captured))
            rows.append(Row(work.name, our_ms, "ONNX Runtime WebGPU, captured", captured_ms, 1.0))
            yield rows[-1]
            yield Row(work.name, our_ms, "ONNX Runtime WebGPU", plain_ms, 1.0)
    means = [statistics.geometric_mean(times) for times in zip(*((row.ours, row.theirs) for row in rows), strict=True)]
    yield Row("geometric mean of the six", means[0], rows[0].peer, means[1], 1.5)


def half_precision() -> Iterator[Row]:
    with use("webgpu", hardware=True):
        for work in (workload(name, batch) for batch in BATCHES for name in NAMES):
            half, full = _ours(work, "float16"), _ours(work)
            error = check(half(work.x), full(work.x), work.name, 0.2)
            times = [median_ms(partial(run, work.x), 31) for run in (half, full)]
            yield Row(f"{work.name}, float16 (error {error:.0e})", times[0], "our float32", times[1])


def cuda_graphs() -> Iterator[Row]:
    cuda_torch()
    failures = []
    with use("webgpu", hardware=True):
        for work in (workload(name, batch) for name in NAMES for batch in BATCHES):
            ours = median_ms(partial(_ours(work), work.x), 31)
            try:
                yield Row(work.name, ours, "PyTorch with CUDA graphs", _cuda_graph_ms(work))
            except RuntimeError:
                failures.append(work.name)
    if failures:
        raise Unavailable(f"PyTorch cannot capture {'; '.join(failures)}")


def without_a_gpu() -> Iterator[Row]:
    """The order in which `auto` tries the software drivers and cpu rests on this."""
    with use("webgpu", hardware=False), use("webgl", hardware=False):
        weights = _resnet_weights()
    from examples.resnet import resnet

    network, x = ts.jit(resnet(weights)), np.ones((1, 224, 224, 3), np.float32)
    times = {}
    for backend in ("cpu", "webgpu", "webgl"):
        with use(backend, hardware=False):
            times[backend] = median_ms(lambda: np.asarray(network(x)))
    for backend in ("webgpu", "webgl"):
        yield Row(f"ResNet-50 on software {backend}", times[backend], "our cpu backend", times["cpu"])


def _resnet_weights() -> dict[str, np.ndarray]:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    try:
        return load_file(hf_hub_download("microsoft/resnet-50", "model.safetensors"))
    except Exception as error:  # the client passes on whatever its HTTP library raises
        raise Unavailable(f"needs to download microsoft/resnet-50 ({type(error).__name__})") from error
