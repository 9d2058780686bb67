"""Whole models on hardware WebGPU, from NumPy in to NumPy out, from the same ONNX file for both sides."""

import sys
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import twinshade as ts

from .architectures import ARCHITECTURES
from .measuring import Row, Unavailable, check, chosen, cuda_torch, each, geometric_mean, median_ms, use
from .workloads import NAMES, Workload, architectures, captured_peer, plain_peer, provider, workload

BATCHES = (1, 32)
BEST_PEER = "ONNX Runtime WebGPU at its best"
EAGER_PEER = "PyTorch, eager"
BROKEN = 10  # a peer that is this many times slower has met a fault of its own, which would flatter our mean


def _ours(work: Workload, precision: str = "float32") -> Callable[[np.ndarray], np.ndarray]:
    model = ts.load(work.path, precision=precision)
    return lambda x: next(iter(model.run({"x": x}).values()))


def _cuda_graph_ms(work: Workload) -> float:
    torch = cuda_torch()
    module, x = work.module().cuda(), torch.tensor(work.x)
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
    yield geometric_mean("geometric mean of the six", rows, 1.5)


def _best_peer_ms(work: Workload, x: np.ndarray, wanted: np.ndarray) -> float:
    """The quicker of ONNX Runtime's two modes. It cannot capture a graph that has nodes left on the CPU."""
    plain = plain_peer(work.path)
    check(plain(x), wanted, f"ONNX Runtime on {work.name}", 1e-3)
    times = [median_ms(partial(plain, x), seconds=1)]
    try:
        captured = captured_peer(work.path, x, wanted)
        check(captured(x), wanted, work.name, 1e-3)
        times.append(median_ms(partial(captured, x), seconds=1))
    except Exception as error:  # its errors share no narrower class
        print(f"ONNX Runtime cannot capture {work.name}: {error}", file=sys.stderr)
    return min(times)


def _beside_both_peers(work: Workload) -> Iterator[Row]:
    torch, x = cuda_torch(), work.x
    ours, module = _ours(work), work.module().cuda()

    @torch.no_grad()
    def eager() -> np.ndarray:
        return module(torch.from_numpy(x).cuda()).cpu().numpy()

    wanted = eager()
    check(ours(x), wanted, work.name, 1e-3)
    our_ms, name = median_ms(partial(ours, x), seconds=1), work.marked_name
    yield Row(name, our_ms, EAGER_PEER, median_ms(eager, seconds=1), 0.9 if work.architecture.is_transformer else None)
    yield Row(name, our_ms, BEST_PEER, _best_peer_ms(work, x, wanted), 2.0)


def many_architectures(*names: str) -> Iterator[Row]:
    cuda_torch()
    rows = []
    with use("webgpu", hardware=True):
        provider()
        works = architectures(chosen(ARCHITECTURES, names))
        try:
            for row in each(_beside_both_peers, works):
                rows.append(row)
                yield row
        finally:
            yield from _means(rows, works)


def _means(rows: list[Row], works: dict[str, Workload]) -> Iterator[Row]:
    for group, is_held_out in (("tuned on", False), ("held out", True)):
        kinds = {w.marked_name: w.architecture for w in works.values() if w.architecture.is_held_out == is_held_out}
        members = [row for row in rows if row.work in kinds]
        if fair := [row for row in members if row.peer == BEST_PEER and row.ratio <= BROKEN]:
            yield geometric_mean(f"geometric mean of {len(fair)} {group}", fair, 3.0)
        if transformers := [row for row in members if row.peer == EAGER_PEER and kinds[row.work].is_transformer]:
            yield geometric_mean(f"geometric mean of {len(transformers)} transformers {group}", transformers, 1.05)


def _beside_float32(work: Workload, precision: str, tolerance: float, target: float | None = None) -> Iterator[Row]:
    half, full, x = _ours(work, precision), _ours(work), work.x
    error = check(half(x), full(x), work.name, tolerance)
    times = [median_ms(partial(run, x), 31, seconds=1) for run in (half, full)]
    yield Row(f"{work.marked_name}, {precision} (error {error:.0e})", times[0], "our float32", times[1], target)


def half_precision() -> Iterator[Row]:
    with use("webgpu", hardware=True):
        for work in (workload(name, batch) for batch in BATCHES for name in NAMES):
            yield from _beside_float32(work, "float16", 0.2)


def half_arithmetic(*names: str) -> Iterator[Row]:
    transformers = {name: kind for name, kind in ARCHITECTURES.items() if kind.is_transformer}
    measure = partial(_beside_float32, precision="float16-compute", tolerance=1e-2, target=1.3)
    with use("webgpu", hardware=True):
        yield from each(measure, architectures(chosen(transformers, names)))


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
